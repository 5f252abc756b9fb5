"""A checkpoint's chat template, as the tokens that it puts around each role's messages."""

from collections.abc import Callable, Mapping
from typing import Any

from glhg_jax.base.errors import UserError, first_line, require
from glhg_jax.data.template import Role, Template

_CONTENT = "\ue000"  # A private-use character, which no template writes.
_WITHOUT = "to do without it, pass --config.model.chat_template=false"


def plain_template(start: list[int], end: int) -> Template:
    """DialoGPT's layout: every message is followed by the end token."""
    return Template(start, *[Role([], [end])] * 3)


def _renderer(source: str, tokens: Mapping[str, str]) -> Callable[[list[str]], str]:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> None:
        raise ValueError(message)

    template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)

    def render(roles: list[str]) -> str:
        messages = [{"role": role, "content": _CONTENT} for role in roles]
        return template.render(messages=messages, add_generation_prompt=False, raise_exception=refuse, **tokens)

    return render


def read_template(source: str, tokens: Mapping[str, str], encode: Callable[[str], Any], where: str) -> Template:
    """Renders a conversation one message longer each time. What is new is that message with its role's markers."""
    roles, found, before = ["system", "user", "assistant"], [], ""
    try:
        render = _renderer(source, tokens)
        texts = [render(roles[: count + 1]) for count in range(len(roles))]
    except Exception as error:  # A template is a program, and may raise anything.
        raise UserError(f"{where}: its chat template failed ({first_line(error)}); {_WITHOUT}") from error
    for text in texts:
        parts = text[len(before) :].split(_CONTENT)
        whole = text.startswith(before) and len(parts) == 2 and parts[1]
        require(whole, f"{where}: its chat template does not mark each message by itself; {_WITHOUT}")
        found.append(Role(*map(encode, parts)))
        before = text
    system, seeker, supporter = found
    # A start token belongs to the conversation, and not to its system message, unless it opens every message.
    start = encode(tokens.get("bos_token", ""))
    if not start or system.opening[:1] != start or seeker.opening[:1] == start:
        start = []
    require(
        supporter.opening or system.closing[-1] == seeker.closing[-1] == supporter.closing[-1],
        f"{where}: its chat template has no one token that cues a reply; {_WITHOUT}",
    )
    return Template(start, Role(system.opening[len(start) :], system.closing), seeker, supporter)
