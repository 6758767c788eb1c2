"""Getting the host a certificate for a key that never leaves it."""

from __future__ import annotations

import grp
import os
import time
from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.files import replace_file, sync_folder
from ..._core.tls import paths
from ..._core.tls.handshake import Unusable, try_out
from ..._core.tls.names import canonical, common_name, is_address

RENEW_WITH_LEFT = 1 / 3


def _fault(run: Enforcement, folder: str, params: dict[str, Any]) -> str | None:
    try:
        found = try_out(run.host, folder, params["authorities"])
    except Unusable as error:
        return str(error)
    missing = sorted({*map(canonical, params["names"])} - {*found.names})
    if missing:
        return f"it does not name {', '.join(missing)}"
    return "it is near its end" if found.ends - time.time() < (found.ends - found.starts) * RENEW_WITH_LEFT else None


def _spare_folder(run: Enforcement) -> str:
    return f"{paths.FOLDER}/{'b' if run.host.link(paths.CURRENT) == 'a' else 'a'}"


def _group_id(run: Enforcement) -> int | None:
    try:
        return grp.getgrnam(paths.GROUP).gr_gid
    except KeyError:
        run.run(["groupadd", "--system", paths.GROUP])
        return None if run.check_mode else grp.getgrnam(paths.GROUP).gr_gid


def _close_key(run: Enforcement, group: int | None) -> None:
    info = run.host.stat(paths.KEY)
    is_loose = info and (info.st_uid, info.st_gid, info.st_mode & 0o7777) != (0, group, 0o640)
    if is_loose and run.change(f"close {paths.KEY}") and group is not None:
        os.chown(run.host.path(paths.KEY), 0, group)
        os.chmod(run.host.path(paths.KEY), 0o640)


def _request(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    """A signing request if a certificate is due. The one in use, and its CA, stay until the new one is proved."""
    fault = _fault(run, paths.CURRENT, params)
    if not fault:
        run.write(paths.CA, params["authorities"], 0o644)
        _close_key(run, _group_id(run))
        return {}
    if not params["can_sign"]:
        raise Refused(f"A certificate is due ({fault}). Set gpusec_tls_issuer_file or gpusec_tls_sign_command.")
    if not run.host.which("openssl"):
        raise Refused("The host makes its key with openssl, which is not installed. Install it.")
    group = _group_id(run)
    if not run.change(f"get a certificate ({fault})") or group is None:
        return {}
    key = f"{_spare_folder(run)}/{paths.KEY_NAME}"
    made = run.host.output(["openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"])
    replace_file(run.host.path(key), made.encode(), 0o640, (0, group))
    alternatives = ",".join(f"{'IP' if is_address(name) else 'DNS'}:{name}" for name in params["names"])
    # The host's own openssl.cnf could add extensions, which the controller would refuse.
    settings = f"[req]\nprompt=no\ndistinguished_name=name\n[name]\nCN={common_name(params['names'])}\n"
    made_request = run.host.run(
        [
            *("openssl", "req", "-new", "-config", "/dev/stdin", "-key", run.host.path(key)),
            *("-addext", f"subjectAltName={alternatives}", "-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        ],
        stdin=settings,
    )
    if made_request.status:
        raise Refused(f"openssl made no signing request: {made_request.complaint}")
    return {"signing_request": made_request.stdout}


def _install(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    folder, earlier_key = _spare_folder(run), run.host.real_path(paths.KEY)
    replace_file(run.host.path(f"{folder}/{paths.CERTIFICATE_NAME}"), params["certificate"].encode(), 0o644)
    fault = _fault(run, folder, params)
    if fault:
        raise Refused(
            f"The new certificate was not put to use: {fault}. It must lead to a root in gpusec_tls_ca_file, serve for "
            "both server and client use, and be valid by the host's clock."
        )
    run.write(paths.CA, params["authorities"], 0o644)
    run.change(f"install {paths.CERTIFICATE}")
    draft = run.host.path(f"{paths.CURRENT}.new")
    if os.path.lexists(draft):
        os.unlink(draft)
    os.symlink(os.path.basename(folder), draft)
    os.replace(draft, run.host.path(paths.CURRENT))
    sync_folder(run.host.path(paths.FOLDER))
    if earlier_key != run.host.real_path(paths.KEY) and earlier_key != paths.KEY:
        run.remove(earlier_key)
    return {}


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any]:
    return _install(run, params) if params["certificate"] else _request(run, params)
