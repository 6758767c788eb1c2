"""Set the scheduled scan up, sending Trivy and its databases only to a host that lacks them."""

from __future__ import annotations

import json
import posixpath
import shlex
from pathlib import Path
from typing import Any

from ..module_utils._areas.image_scan import database, state
from ..module_utils._core.host import Host, Unreadable
from ..plugin_utils._ansible import host_keys, internals, standalone
from ..plugin_utils._ansible.action import PolicyAction, gate
from ..plugin_utils._core import certificates
from ..plugin_utils._core.collection import ROOT
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located

RELEASES = "https://github.com/aquasecurity/trivy/releases/download"
FOR_THE_SCAN = ("server", "host_database", "ignore_images", "timeout", "keep_free_percent")


def _databases(folder: str, is_needed: bool) -> dict[str, Any]:
    if not folder:
        return {}
    try:
        found = {kind: database.identity(Host(), str(located(folder)), kind) for kind in database.KINDS}
    except Unreadable as error:
        raise Invalid(f"image_scan_database: {error}.") from None
    if is_needed and not found["db"]:
        raise Invalid(
            f"image_scan_database: {located(folder)} has no db/trivy.db and db/metadata.json. "
            "Fill it with `trivy image --download-db-only --cache-dir FOLDER`."
        )
    return {kind: each for kind, each in found.items() if each and (is_needed or kind != "db")}


def _server_ca(policy: dict[str, Any]) -> str:
    variable = "image_scan_server_ca_file" if policy["image_scan_server_ca_file"] else "gpusec_tls_ca_file"
    is_needed = policy["image_scan_server"] and policy[variable]
    return certificates.authorities(policy[variable], variable) if is_needed else ""


def _request(policy: dict[str, Any]) -> dict[str, Any]:
    version = policy["image_scan_trivy_version"]
    source = policy["image_scan_trivy_source"] or f"{RELEASES}/v{version}"
    units = ROOT / "roles/image_scan/files"
    return {
        "version": version,
        "pins": policy["image_scan_trivy_sha256"],
        "url": source.rstrip("/") if "://" in source else "",
        "databases": _databases(policy["image_scan_database"], policy["image_scan_source"] == "database"),
        "server_ca": _server_ca(policy),
        "schedule": policy["image_scan_schedule"],
        "settings": {name: policy[f"image_scan_{name}"] for name in FOR_THE_SCAN},
        "programs": standalone.program("_areas.image_scan.scanner"),
        **{kind: (units / f"gpusec-image-scan.{kind}").read_text() for kind in ("service", "timer")},
        "received": "",
    }


def _files(policy: dict[str, Any], request: dict[str, Any], needs: list[str]) -> dict[str, Path]:
    """A host chooses among what is on offer. It cannot name any other file of the controller."""
    offered = {
        f"{kind}/{name}": located(policy["image_scan_database"]) / kind / name
        for kind in request["databases"]
        for name in (database.KINDS[kind][0], "metadata.json")
    }
    for name in () if request["url"] else state.archive_names(request["version"]).values():
        offered[name] = located(policy["image_scan_trivy_source"]) / name
    files = {name: path for name, path in offered.items() if name in needs}
    for path in files.values():
        if not path.is_file():
            raise Invalid(f"{path} is not a file on the controller. Put it there, or mend image_scan_trivy_source.")
    return files


class ActionModule(PolicyAction):
    _VALID_ARGS: frozenset[str] = frozenset()

    def _send(self, files: dict[str, Path]) -> str:
        shell = internals.shell(self)
        folder = shell.tmpdir or self._make_tmp_path()
        remote = {shell.join_path(folder, name): path for name, path in files.items()}
        folders = sorted({posixpath.dirname(target) for target in remote})
        self._low_level_execute_command(shlex.join(["mkdir", "-p", *folders]), sudoable=False)  # type: ignore[no-untyped-call]
        for target, path in remote.items():
            self._transfer_file(str(path), target)  # type: ignore[no-untyped-call]
        self._fixup_perms2((folder, *folders, *remote), execute=False)  # type: ignore[no-untyped-call]
        return str(folder)

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role="image_scan", with_secrets=True)

        def ask(request: dict[str, Any] | None) -> dict[str, Any]:
            if policy["image_scan_server_token"]:
                host_keys.require_checked(self._connection, task_vars, "image_scan_server_token")
            arguments = {
                "request": json.dumps(request),
                "token": policy["image_scan_server_token"],
                **gate(policy),
            }
            result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
            result.pop("invocation", None)
            return result

        if policy["image_scan_remove"]:
            return ask(None)
        if policy["image_scan_source"] in ("", "clair"):
            return {}
        request = _request(policy)
        result = ask(request)
        if not result.get("needs"):
            return result
        try:
            return ask({**request, "received": self._send(_files(policy, request, result["needs"]))})
        finally:
            internals.remove_remote_folder(self)
