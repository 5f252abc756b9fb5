"""Serve a chat page and an OpenAI-compatible API."""

import os
import signal
import socket
from collections.abc import Sequence

from glhg_jax import cli, config_flags
from glhg_jax.base.addresses import is_loopback
from glhg_jax.base.errors import UserError, require
from glhg_jax.guard import flags

_SECONDS_TO_FINISH = 2  # For the requests under way at SIGTERM.


def _bind(host: str, port: int) -> socket.socket:
    """Takes the port before the slow start-up. Nothing is accepted on it until the model is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
        listener.listen(1024)  # Until then, another server that is starting could bind the port too.
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error}") from None
    return listener


def main(argv: Sequence[str]) -> None:
    parser = cli.Parser(prog="glhg serve", description=__doc__)
    parser.add_argument(
        "--workdir", metavar="DIR", help="a run directory or an export; by default the ready-made supporter"
    )
    parser.add_argument("--host", default="127.0.0.1", help="any address but loopback needs an API key")
    parser.add_argument("--port", default=8000, type=int, help="0 picks a free one")
    parser.add_argument("--api-key", default=os.environ.get("GLHG_API_KEY", ""), help="better set GLHG_API_KEY")
    parser.add_argument("--queue", default=64, type=int, metavar="N", help="waiting requests before it refuses more")
    flags.add_guard_flags(parser)
    config_flags.add_selection_flags(parser)
    args, overrides = config_flags.parse(parser, argv)
    require(args.api_key or is_loopback(args.host), f'serving on "{args.host}" needs an API key: set GLHG_API_KEY')
    require(args.queue > 0, "--queue must be at least 1")
    listener = _bind(args.host, args.port)
    try:
        import uvicorn

        from glhg_jax.serving.app import make_app
        from glhg_jax.serving.completions import BATCH_SIZE
    except ImportError as error:
        raise UserError(f'serving needs {error.name}: run pip install ".[serve]" in the checkout') from None
    from glhg_jax.devices import runtime
    from glhg_jax.supporter import Supporter

    runtime.start()
    supporter = Supporter.load_for_chat(
        args.workdir, overrides, crisis_message=args.crisis_message, patterns_only=args.patterns_only
    )
    supporter.warm_up(BATCH_SIZE)
    app = make_app(supporter, args.api_key, args.queue)
    print(
        f"Ready on http://{f'[{args.host}]' if ':' in args.host else args.host}:{listener.getsockname()[1]}", flush=True
    )
    settings = uvicorn.Config(app, access_log=False, log_level="critical", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Uvicorn raises it again at its end, and no batch should be awaited.
    uvicorn.Server(settings).run([listener])


if __name__ == "__main__":
    cli.run(main)
