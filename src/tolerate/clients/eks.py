"""EKS' managed add-ons, through boto3. Importing this takes a while, so only `--eks` does."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tolerate.clients.eks_target import Target
from tolerate.clients.eks_values import Schema, parse, rewrite, scrubbed
from tolerate.kube.errors import InputError, NoAnswerError
from tolerate.kube.messages import without_quoted_part
from tolerate.results.addons import Addon, Issue, Values

# The standard mode backs off from throttling, and repeats an update under the same idempotency token.
_CONFIG = Config(connect_timeout=10, read_timeout=30, retries={"mode": "standard", "total_max_attempts": 5})


class EksError(NoAnswerError):
    """EKS refused, or could not be reached."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.busy = code == "ResourceInUseException"


class Update(NamedTuple):
    id: str
    # InProgress, Successful, Failed or Cancelled.
    status: str
    errors: tuple[Issue, ...]


class Eks:
    """Safe to share between threads."""

    def __init__(self, target: Target) -> None:
        assert target.cluster
        self.cluster = target.cluster
        try:
            session = boto3.Session(profile_name=target.profile, region_name=target.region)
            self._client = session.client("eks", config=_CONFIG)
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot use AWS: {str(error).rstrip('.')}. See --region and --profile.") from error
        self.region = self._client.meta.region_name

    def addon_names(self) -> list[str]:
        with self._calling("list the add-ons"):
            pages = self._client.get_paginator("list_addons").paginate(clusterName=self.cluster)
            return [name for page in pages for name in page.get("addons", ())]

    def addon(self, name: str) -> Addon:
        with self._calling(f"describe the add-on {name}"):
            found = self._client.describe_addon(clusterName=self.cluster, addonName=name)["addon"]
        text = found.get("configurationValues") or ""
        values = parse(text, name)
        issues = _issues(found.get("health", {}).get("issues", ()), "code", "message", values)
        version, status = found.get("addonVersion", ""), found.get("status", "")
        return Addon(name, version, status, issues, found.get("serviceAccountRoleArn"), values, text)

    def schema(self, addon: Addon) -> Schema:
        with self._calling(f"read the schema of the add-on {addon.name}"):
            found = self._client.describe_addon_configuration(addonName=addon.name, addonVersion=addon.version)
        try:
            return Schema(json.loads(found.get("configurationSchema") or "{}"))
        except ValueError:
            # For a version that takes no configuration, EKS answers with a sentence.
            return Schema({})

    def configure(self, addon: Addon, values: Values) -> Update:
        """Start an update that changes the values alone."""
        # Left out, the role would be dropped. Pod identities are the reverse: only leaving them out keeps them.
        role: dict[str, Any] = {"serviceAccountRoleArn": addon.role_arn} if addon.role_arn else {}
        with self._calling(f"update the add-on {addon.name}", addon.values):
            started = self._client.update_addon(
                clusterName=self.cluster,
                addonName=addon.name,
                configurationValues=rewrite(addon.text, addon.values, values),
                # OVERWRITE would also reset whatever else was edited on the cluster, such as a Corefile.
                resolveConflicts="PRESERVE",
                **role,
            )
        return _update(started["update"], addon)

    def update(self, addon: Addon, update_id: str) -> Update:
        with self._calling(f"follow the update of the add-on {addon.name}", addon.values):
            found = self._client.describe_update(name=self.cluster, updateId=update_id, addonName=addon.name)
        return _update(found["update"], addon)

    @contextmanager
    def _calling(self, purpose: str, values: Values | None = None) -> Iterator[None]:
        opening = f"Cannot {purpose} of EKS cluster {self.cluster} in {self.region}"
        try:
            yield
        except ClientError as error:
            code, message = (str(error.response.get("Error", {}).get(key, "")) for key in ("Code", "Message"))
            raise EksError(f"{opening}: {code}: {scrubbed(message, values or {})}", code) from None
        except BotoCoreError as error:
            raise EksError(f"{opening}: {scrubbed(str(error), values or {})}") from None


def _update(found: Mapping[str, Any], addon: Addon) -> Update:
    errors = _issues(found.get("errors", ()), "errorCode", "errorMessage", addon.values)
    return Update(found["id"], found.get("status", "InProgress"), errors)


def _issues(found: Iterable[Mapping[str, Any]], code: str, message: str, values: Values) -> tuple[Issue, ...]:
    """EKS passes on what admission said of the add-on's objects."""
    return tuple(
        Issue(each.get(code, "Unknown"), scrubbed(without_quoted_part(each.get(message, "")), values)) for each in found
    )
