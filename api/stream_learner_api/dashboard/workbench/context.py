"""What every workbench route needs: the stream, the analyst, the submitted form, and rendering."""

import dataclasses
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlencode

import msgspec
from fastapi import Depends, Header, Request, Response
from fastapi.responses import HTMLResponse

from stream_learner.client.sync_client import Client
from stream_learner.errors import InvalidInput
from stream_learner.spec.model import Spec, load_spec, validate_name
from stream_learner_api.dashboard.page import templates
from stream_learner_api.dependencies import StreamClient
from stream_learner_api.permissions import Role, get_role

PAGE_SIZE = 25
MAX_FORM_FIELDS = 20


@dataclasses.dataclass(frozen=True)
class WorkbenchContext:
    """One request's context. Templates receive it as `context`."""

    client: Client
    stream_name: str
    analyst: str
    role: Role
    notice: str

    @property
    def can_review(self) -> bool:
        """Whether the token can give verdicts and change lists."""
        return self.role >= Role.REVIEW

    @property
    def can_edit_rules(self) -> bool:
        return self.role >= Role.ADMIN

    def load_versioned_spec(self) -> tuple[Spec, int]:
        document, version = self.client.get_versioned_spec(self.stream_name)
        return load_spec(document), version

    def build_link(self, page: str, /, **params: Any) -> str:
        """Return the URL fragment that opens `page`."""
        return f"#{self.stream_name}/{page}{build_query(params)}"

    def build_url(self, path: str, /, **params: Any) -> str:
        """Return the URL of a workbench route, relative to the page."""
        return f"dashboard/workbench/{self.stream_name}/{path}{build_query(params)}"

    def render_template(self, template_name: str, /, **values: Any) -> Response:
        template = templates.get_template(f"workbench/{template_name}.html")
        return HTMLResponse(template.render(values, context=self), headers={"Cache-Control": "no-store"})

    def render_redirect(self, link: str, message: str = "", verdict_id: str | None = None) -> Response:
        """Show `message`, and open `link`. With `verdict_id`, the message links to that payment."""
        response = self.render_template("message", message=message, verdict_id=verdict_id)
        response.headers["Next-Page"] = link
        return response


def build_query(params: dict[str, Any]) -> str:
    """Encode `params`, except those that are None or empty. A list becomes a repeated parameter."""
    query = urlencode({key: value for key, value in params.items() if value not in (None, "")}, doseq=True)
    return f"?{query}" if query else ""


def parse_form[Fields](body: bytes, fields_type: type[Fields]) -> Fields:
    try:
        fields = dict(parse_qsl(body.decode(), errors="strict", max_num_fields=MAX_FORM_FIELDS))
        return msgspec.convert(fields, fields_type, strict=False)
    except ValueError as error:
        raise InvalidInput(f"the form is invalid: {error}") from None


async def _create_context(
    name: str, request: Request, client: StreamClient, analyst_name: Annotated[str, Header()] = "anonymous"
) -> WorkbenchContext:
    stream_name, notice = validate_name(name, "stream"), request.app.state.settings.notice or ""
    return WorkbenchContext(client, stream_name, unquote(analyst_name), get_role(request), notice)


Context = Annotated[WorkbenchContext, Depends(_create_context)]
