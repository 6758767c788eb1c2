"""Set the scheduled scan up, sending Trivy and its databases only to a host that lacks them."""

from __future__ import annotations

import posixpath
import shlex
from pathlib import Path
from typing import Any

from ..module_utils._areas.image_scan import database, state
from ..plugin_utils._ansible import host_keys, internals
from ..plugin_utils._ansible.role import Result, RoleAction
from ..plugin_utils._areas.image_scan.policy_inputs import databases, server_ca
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located

RELEASES = "https://github.com/aquasecurity/trivy/releases/download"
FOR_THE_SCAN = ("server", "host_database", "ignore_images", "timeout", "keep_free_percent")


def _settings(policy: dict[str, Any]) -> dict[str, Any]:
    version = policy["image_scan_trivy_version"]
    source = policy["image_scan_trivy_source"] or f"{RELEASES}/v{version}"
    return {
        "version": version,
        "pins": policy["image_scan_trivy_sha256"],
        "url": source.rstrip("/") if "://" in source else "",
        "databases": databases(policy),
        "server_ca": server_ca(policy),
        "schedule": policy["image_scan_schedule"],
        "scan": {name: policy[f"image_scan_{name}"] for name in FOR_THE_SCAN},
        "token": policy["image_scan_server_token"] if policy["image_scan_server"] else "",
        "received": "",
    }


def _files(policy: dict[str, Any], settings: dict[str, Any], needs: list[str]) -> dict[str, Path]:
    """A host chooses among what is on offer. It cannot name any other file of the controller."""
    offered = {
        f"{kind}/{name}": located(policy["image_scan_database"]) / kind / name
        for kind in settings["databases"]
        for name in (database.KINDS[kind][0], "metadata.json")
    }
    for name in () if settings["url"] else state.archive_names(settings["version"]).values():
        offered[name] = located(policy["image_scan_trivy_source"]) / name
    files = {name: path for name, path in offered.items() if name in needs}
    for path in files.values():
        if not path.is_file():
            raise Invalid(f"{path} is not a file on the controller. Put it there, or fix image_scan_trivy_source.")
    return files


class ActionModule(RoleAction):
    ROLE = "image_scan"

    def _upload(self, files: dict[str, Path]) -> str:
        shell = internals.shell(self)
        folder = shell.tmpdir or self._make_tmp_path()
        remote = {shell.join_path(folder, name): path for name, path in files.items()}
        folders = sorted({posixpath.dirname(target) for target in remote})
        self._low_level_execute_command(shlex.join(["mkdir", "-p", *folders]), sudoable=False)  # type: ignore[no-untyped-call]
        for target, path in remote.items():
            self._transfer_file(str(path), target)  # type: ignore[no-untyped-call]
        self._fixup_perms2((folder, *folders, *remote), execute=False)  # type: ignore[no-untyped-call]
        return str(folder)

    def apply(self) -> Result:
        if self.values["image_scan_remove"]:
            return self.call(None)
        if self.values["image_scan_source"] == "clair":
            return self.forget_deferred()
        settings = _settings(self.with_secrets)
        if settings["token"]:
            host_keys.require_checked(self._connection, self.variables, "image_scan_server_token")
        result = self.call(settings, masked=[settings["token"]])
        if not result.get("needs"):
            return result
        try:
            received = self._upload(_files(self.values, settings, result["needs"]))
            return self.call({**settings, "received": received}, masked=[settings["token"]])
        finally:
            internals.remove_remote_folder(self)
