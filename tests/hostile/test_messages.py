"""Only what is understood of a message reaches a report, a log or a snapshot."""

import json
import random
from copy import deepcopy

import pytest

from tests.support import objects as o
from tests.support import stories
from tests.support.asking import ask
from tests.support.faults import serving
from tests.support.webhooks import Webhook
from tests.why import test_chains, test_evicted, test_missing, test_pending
from tolerate.clients.kube import ApiError, Status
from tolerate.kube.messages import understood, without_quoted_part

SECRET = "hunter2"
MOUNT = (
    'MountVolume.SetUp failed for volume "share" : mount failed: exit status 32\nMounting command: mount\n'
    f"Mounting arguments: -t cifs -o username=u,password={SECRET} //files/share\n"
    "Output: mount error(13): Permission denied"
)
WHOLE = [
    "0/3 nodes are available: 1 node(s) had untolerated taint {a.b/c: d}, 2 Insufficient nvidia.com/gpu.",
    'pods "web-1" is forbidden: exceeded quota: small, requested: limits.cpu=2, used: limits.cpu=1, '
    "limited: limits.cpu=2",
    'pods "web-1" is forbidden: failed quota: small: must specify limits.cpu for: a,b; limits.memory for: a,b',
    'pods "web-1" is forbidden: maximum cpu usage per Container is 500m, but limit is 2',
    'pods "web-1" is forbidden: no PriorityClass with name gone was found',
    'cronjobs.batch is forbidden: User "system:node:a" cannot list resource "cronjobs" in API group "batch" '
    "at the cluster scope",
    "Cannot evict pod as it would violate the pod's disruption budget.",
    'MountVolume.SetUp failed for volume "tls" : secret "tls" not found',
    "Taint a.b/c=d:NoExecute on node n evicted this pod because it tolerated the taint for only 5 s.",
    "etcdserver: request timed out",
]
IN_PART = {
    MOUNT: 'MountVolume.SetUp failed for volume "share" : mount failed: exit status 32 (removed) Permission denied',
    f'admission webhook "a.b" denied the request: secret "{SECRET}" not found': (
        'admission webhook "a.b" denied the request: (removed)'
    ),
    f"ValidatingAdmissionPolicy 'p' with binding 'b' denied request: exceeded quota: {SECRET}": (
        "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: (removed)"
    ),
    f'Pod "a" is invalid: spec.containers[0].env[1].value: Invalid value: "exceeded quota: {SECRET}": no': (
        'Pod "a" is invalid: spec.containers[0].env[1].value: Invalid value: (removed)'
    ),
    f'failed calling webhook "a.b": Post "https://u:{SECRET}@a.b/": connection refused': (
        'failed calling webhook "a.b": (removed) connection refused'
    ),
    f'password "{SECRET}" is invalid': "(removed)",
    f"{SECRET} is forbidden": "(removed) forbidden",
}


@pytest.mark.parametrize(("said", "shown"), [*zip(WHOLE, WHOLE, strict=True), *IN_PART.items()])
def test_what_is_kept(said, shown):
    assert understood(said) == shown


def test_a_second_pass_changes_nothing():
    draw, words = random.Random(1), " ".join([*WHOLE, *IN_PART]).split(" ")
    for _ in range(3000):
        starts = [draw.randrange(len(words)) for _ in range(4)]
        pieces = (" ".join(words[start : start + draw.randrange(1, 12)]) for start in starts)
        shown = understood(draw.choice([" ", ": ", ", ", "\n", "", ".", '"']).join(pieces))
        assert understood(shown) == shown


@pytest.mark.parametrize(
    ("code", "said", "shown"),
    [
        (500, "etcd is down", "etcd is down"),
        (500, "Internal error occurred: swordfish", "Internal error occurred: (removed)"),
        (
            429,
            'admission webhook "a" denied the request: swordfish',
            'admission webhook "a" denied the request: (removed)',
        ),
        (400, "swordfish", "The API server answered 400."),
    ],
)
def test_the_text_of_a_refusal(code, said, shown):
    error = ApiError(Status(code, said))
    assert (str(error), error.status.message) == (shown, said)


def test_a_message_that_passes_on_a_refusal_keeps_its_own_words():
    own = 'Could not update the add-on: admission webhook "a" denied the request:'
    assert without_quoted_part(f"{own} {SECRET}") == f"{own} (removed)"


def with_secret(value):
    """With the secret at the end of every message, those that were absent too."""
    if isinstance(value, dict):
        if "message" in value or {"type", "status"} <= value.keys():
            value["message"] = f"{value.get('message', '')} password={SECRET}"
        value = value.values()
    for inner in () if isinstance(value, str) or not hasattr(value, "__iter__") else value:
        with_secret(inner)


@pytest.mark.parametrize(
    "story",
    [story for module in (test_chains, test_evicted, test_missing, test_pending) for story in module.STORIES],
    ids=lambda story: story.name,
)
def test_no_story_repeats_a_secret_and_its_snapshot_answers_alike(story, dump, tmp_path):
    objects, saved = deepcopy(story.objects), tmp_path / "saved.json"
    with_secret(objects)
    source = dump(*objects)
    assert ask("snapshot", "-f", source, saved).code == 0
    assert SECRET not in saved.read_text() and ask("snapshot", "-f", saved).stdout == saved.read_text()
    for command in [("why", story.subject), ("check",), ("verify", "sunk", "--no-probe")]:
        first, second = (ask(*command, "-f", path, "-o", "json") for path in (source, saved))
        assert SECRET not in first.stdout + first.stderr
        assert first.code == second.code and first.stdout.replace(source.name, saved.name) == second.stdout


def test_an_agent_that_a_removed_part_names_is_still_found_in_the_snapshot(dump, tmp_path):
    web = stories.running(o.deployment("web"), "a", waiting=("ContainerCreating", ""))
    failed = stories.event("Pod/default/web-0", "FailedMount", f"{MOUNT} from /run/keyring-agent/socket")
    agent = stories.running(o.daemonset("keyring-agent"), "a", crash="")
    source, saved = dump(o.node("a"), web, failed, agent), tmp_path / "saved.json"
    ask("snapshot", "-f", source, saved)
    first, second = (ask("why", "pod/web-0", "-f", path, "-o", "json") for path in (source, saved))
    assert first.stdout.replace(source.name, saved.name) == second.stdout
    assert "dependency-missing" in [finding["code"] for finding in first.json["findings"]]


def policy():
    api = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"app": "by-policy"}}},
        "validations": [{"expression": "false", "messageExpression": "string(object.spec.containers[0].env[0].value)"}],
    }
    binding = {"policyName": "no-env", "validationActions": ["Deny"]}
    return [
        o.manifest(api, "ValidatingAdmissionPolicy", "no-env", namespaced=False, spec=spec),
        o.manifest(api, "ValidatingAdmissionPolicyBinding", "no-env", namespaced=False, spec=binding),
    ]


def test_real_refusals_name_who_refused_and_no_value(cluster, tolerate, kubectl_dump, tmp_path):
    containers = [o.container(env=[{"name": "PASSWORD", "value": SECRET}])]

    def refusal(app, **fields):
        pod = o.pod("trial", labels={"app": app}, **{"containers": containers} | fields)
        try:
            cluster.api.request("POST", "/api/v1/namespaces/default/pods", pod, {"dryRun": "All"})
        except ApiError as error:
            return error if SECRET in error.status.message else None

    with serving(Webhook(tmp_path)) as hook:
        hook.judge = lambda request: {"allowed": False, "status": {"message": json.dumps(request["object"]["spec"])}}
        selector = {"matchLabels": {"app": "by-webhook"}}
        cluster.create(o.node("a"), policy(), hook.configuration(resources=["pods"], object_selector=selector))
        for app, name in [("by-policy", "no-env"), ("by-webhook", "hook.example.com")]:
            text = str(cluster.wait_until(lambda app=app: refusal(app)))
            assert name in text and SECRET not in text
        text = str(refusal("invalid", containers=[o.container(env=[{"name": f"A={SECRET}"}])]))
        assert "spec.containers[0].env[0].name" in text and SECRET not in text
        cluster.create(
            [o.deployment(f"kube-system/{app}", containers=containers) for app in ("by-policy", "by-webhook")],
            o.pod("mounting", node_name="a"),
            settle=False,
        )
        cluster.wait_until(lambda: len(cluster.list("Event", fields="reason=FailedCreate")) > 1)
        cluster.wait_until(lambda: all(SECRET in str(each["status"]) for each in cluster.list("Deployment")))
        cluster.create(stories.event("Pod/default/mounting", "FailedMount", MOUNT), settle=False)
        for source in [(), ("-f", kubectl_dump())]:
            why, saved = tolerate("why", *source, "-o", "json"), tolerate("snapshot", *source)
            assert "no-env" in why.stdout and "hook.example.com" in why.stdout and "exit status 32" in saved.stdout
            audits = [tolerate("check", *source, "-o", form) for form in ("text", "sarif" if source else "html")]
            assert [each for each in (why, saved, *audits) if not each.stdout or SECRET in str(each)] == []
