"""A role's templates and files. They see the validated policy, and nothing that a host has said."""

from __future__ import annotations

import functools
import json
import shlex
from collections.abc import Mapping
from typing import Any

import jinja2

from ...module_utils._core.enforcement import ON_HOST
from .._core.collection import ROOT
from .roles import FLEET_ROLE

MANAGED = "Written by gpusec.hardening. Changes here are overwritten."


class _OnHost:
    def __getitem__(self, name: str) -> str:
        return f"{ON_HOST}{name}{ON_HOST}"


@functools.cache
def _environment(role: str) -> jinja2.Environment:
    """Set up as Ansible's own `template` is. Parts that several roles include are the fleet-wide role's."""
    loader = jinja2.FileSystemLoader([ROOT / "roles" / each / "templates" for each in (role, FLEET_ROLE)])
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(quote=shlex.quote, to_json=json.dumps)
    return environment


def render(role: str, src: str, values: Mapping[str, Any]) -> str:
    """`src` is under the role's `templates` if it ends in .j2, and otherwise under its `files`."""
    if not src.endswith(".j2"):
        return (ROOT / "roles" / role / "files" / src).read_text(encoding="utf-8")
    return _environment(role).get_template(src).render(values, managed=MANAGED, on_host=_OnHost())
