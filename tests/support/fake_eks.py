"""A loopback EKS for real boto3. botocore's service model gives its routes, and judges every request and reply."""

import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import botocore.session
import jsonschema
import yaml
from botocore import xform_name
from botocore.validate import validate_parameters

_OPERATIONS = ("ListAddons", "DescribeAddon", "DescribeAddonConfiguration", "UpdateAddon", "DescribeUpdate")


def schema(**settings):
    """In the shape that EKS publishes: behind a reference, and closed to other keys."""
    return {
        "$schema": "http://json-schema.org/draft-06/schema#",
        "$ref": "#/definitions/Addon",
        "definitions": {"Addon": section(**settings)},
    }


def section(**settings):
    return {"type": "object", "additionalProperties": False, "properties": settings}


class Refusal(Exception):
    """Its arguments are the error's name in the model, and a message."""


class FakeEks:
    """Set `refusals[operation]` to errors to give first, and `failing[add-on]` to the error that ends its update."""

    def __init__(self, cluster="prod"):
        self.cluster, self.addons, self.calls, self.faults = cluster, {}, [], []
        self.refusals, self.failing = defaultdict(list), {}
        # How many times an update is seen in progress.
        self.polls = 1
        self._schemas, self._deploy, self._updates = {}, {}, {}
        self._model = botocore.session.get_session().get_service_model("eks")

    def add(self, name, schema=None, values=None, deploy=lambda values: None, **fields):
        """`deploy` is given the parsed values now and after each update, as EKS would apply them."""
        self.addons[name] = {"addonName": name, "addonVersion": "v1.0.0-eksbuild.1", "status": "ACTIVE", **fields}
        if values is not None:
            self.addons[name]["configurationValues"] = values
        self._schemas[name], self._deploy[name] = schema, deploy
        deploy(self.values(name))

    def values(self, name):
        return yaml.safe_load(self.addons[name].get("configurationValues", "")) or {}

    def requests(self, operation):
        return [parameters for name, parameters in self.calls if name == operation]

    @contextmanager
    def serving(self):
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                fake.authorization = self.headers["Authorization"]
                status, error, reply = fake._answer(self.command, self.path, body)
                self.send_response(status)
                if error:
                    self.send_header("x-amzn-ErrorType", error)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            self.env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
            try:
                yield self
            finally:
                server.shutdown()
        assert not self.faults

    def _answer(self, method, url, body):
        try:
            operation, parameters = self._parse(method, urlsplit(url), body)
            self.calls.append((operation.name, dict(parameters)))
            if self.refusals[operation.name]:
                raise self.refusals[operation.name].pop(0)
            if parameters.pop("clusterName", parameters.pop("name", self.cluster)) != self.cluster:
                raise Refusal("ResourceNotFoundException", "No cluster found.")
            reply = getattr(self, f"_{xform_name(operation.name)}")(**parameters)
            validate_parameters(reply, operation.output_shape)
        except Refusal as refusal:
            error, message = refusal.args
            return self._model.shape_for(error).metadata["error"]["httpStatusCode"], error, {"message": message}
        except Exception as fault:
            self.faults.append(fault)
            return 400, "ClientException", {"message": repr(fault)}
        return 200, None, reply

    def _parse(self, method, url, body):
        for operation in map(self._model.operation_model, _OPERATIONS):
            route = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
            if method == operation.http["method"] and (found := re.fullmatch(route, url.path)):
                places = {"uri": found.groupdict(), "querystring": dict(parse_qsl(url.query))}
                parameters = json.loads(body or "{}")
                for name, shape in operation.input_shape.members.items():
                    place = places.get(shape.serialization.get("location"), {})
                    if (text := place.get(shape.serialization.get("name"))) is not None:
                        parameters[name] = int(text) if shape.type_name == "integer" else unquote(text)
                validate_parameters(parameters, operation.input_shape)
                return operation, parameters
        raise LookupError(f"{method} {url.path}")

    def _list_addons(self, nextToken="0", maxResults=1):
        start, names = int(nextToken), sorted(self.addons)
        more = {"nextToken": str(start + maxResults)} if start + maxResults < len(names) else {}
        return {"addons": names[start : start + maxResults], **more}

    def _describe_addon(self, addonName):
        if addonName not in self.addons:
            raise Refusal("ResourceNotFoundException", f"No addon: {addonName} found in cluster: {self.cluster}")
        return {"addon": self.addons[addonName]}

    def _describe_addon_configuration(self, addonName, addonVersion):
        assert addonVersion == self.addons[addonName]["addonVersion"]
        found = self._schemas[addonName]
        return {"configurationSchema": json.dumps(found) if found else "No configuration support"}

    def _update_addon(self, addonName, clientRequestToken, configurationValues, resolveConflicts, **others):
        addon = self.addons[addonName]
        if addon["status"] == "UPDATING":
            raise Refusal("ResourceInUseException", "Addon is currently being updated.")
        jsonschema.validate(yaml.safe_load(configurationValues), self._schemas[addonName])
        addon.pop("serviceAccountRoleArn", None)
        addon.update(others, status="UPDATING", configurationValues=configurationValues)
        self._updates[clientRequestToken] = self.polls
        return {"update": {"id": clientRequestToken, "status": "InProgress", "type": "AddonUpdate"}}

    def _describe_update(self, updateId, addonName):
        update, addon = {"id": updateId, "status": "InProgress"}, self.addons[addonName]
        if self._updates[updateId]:
            self._updates[updateId] -= 1
        elif error := self.failing.get(addonName):
            addon["status"] = "UPDATE_FAILED"
            update |= {"status": "Failed", "errors": [error]}
        else:
            self._deploy[addonName](self.values(addonName))
            addon["status"] = "DEGRADED" if addon.get("health") else "ACTIVE"
            update["status"] = "Successful"
        return {"update": update}
