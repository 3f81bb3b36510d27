"""`spanjury serve`: runs the server."""

import logging
import os
from contextlib import suppress
from typing import Annotated

from typer import Option

from spanjury_evaluators.config_file import DEFAULT_CONFIG
from spanjury_evaluators.errors import UserError
from spanjury_server.access.keys import Keys
from spanjury_server.cli.options import (
    DEFAULT_DATA,
    DEFAULT_PORT,
    ConfigFile,
    Data,
    Port,
    read_config,
)
from spanjury_server.figures import describe_storage
from spanjury_server.runtime.roles import EVERYTHING, ProcessRole, Workload
from spanjury_storage.coordination.shards import Shard

_DEFAULT_GRPC_PORT = 4317
_NEEDS_A_KEY = (
    "With no key, whoever can reach {host} could read and delete every trace. Set "
    "SPANJURY_ADMIN_KEY to a long random text (try `openssl rand -hex 24`), or leave out --host."
)


def serve(
    config: ConfigFile = None,
    data: Data = DEFAULT_DATA,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    grpc_port: Annotated[
        int | None, Option(min=0, max=65_535, help="For OTLP/gRPC.", show_default="4317, if free")
    ] = None,
    role: Annotated[
        ProcessRole, Option(help="Its part of the work, with storage.url.")
    ] = ProcessRole.ALL,
    shard: Annotated[str, Option(help="A worker's part of the traces, such as 1/4.")] = "1/1",
) -> None:
    """Receive, store, sample and evaluate traces."""
    from spanjury_server import server
    from spanjury_server.runtime import store

    log_warnings()
    settings, file = read_config(config)
    keys, workload = Keys.from_environment(os.environ), _parse_workload(role, shard)
    remote = store.find_storage_server(settings.storage)
    if workload != EVERYTHING and not remote:
        raise UserError("--role and --shard need storage.url: an embedded store has one process.")
    if not (keys or settings.sign_in or server.is_loopback(host)):
        raise UserError(_NEEDS_A_KEY.format(host=host))
    no_grpc = f"off, since port {_DEFAULT_GRPC_PORT} is in use; choose one with --grpc-port"
    if not role.does(ProcessRole.INGEST):
        grpc_port, no_grpc = None, "off in this role"
    elif grpc_port is None:  # whoever did not ask for gRPC is not stopped by its port being taken
        with suppress(UserError):
            server.find_free_address(host, _DEFAULT_GRPC_PORT)
            grpc_port = _DEFAULT_GRPC_PORT
    ports = server.Ports(host, port, grpc_port)
    running = server.run_server(
        settings,
        file or DEFAULT_CONFIG,
        remote or data,
        ports,
        workload,
        keys,
        is_from_file=bool(file),
    )
    with server.until_stopped(), running as started:
        default = started.runtime.projects.default.services
        recalled, use = default.recalled, default.storage.use
        facts = {
            "gRPC": started.grpc or no_grpc,
            "Web app": role.does(ProcessRole.WEB) and f"{_to_browser_url(started.url)}/",
            "Role": remote
            and f"{role}" + f", shard {workload.shard}" * role.does(ProcessRole.WORKER),
            "Data": remote or data,
            "Disk": describe_storage(use.used, use.free, use.days_left, use.retention),
            "Config": file or "none" + f"; the store remembers {recalled}" * bool(recalled),
            "Keys": ", ".join(f"{key.name} ({key.role})" for key in keys.all),
            "Sign-in": settings.sign_in and settings.sign_in.oidc.issuer,
            "Projects": settings.projects and ", ".join(started.runtime.projects.by_name),
            "Evaluators": role is not ProcessRole.INGEST
            and (", ".join(default.evaluators.by_name) or "none"),
        }
        lines = [f"  {name:<12}{fact}" for name, fact in facts.items() if fact]
        print(f"Spanjury is listening on {started.url}", *lines, sep="\n", flush=True)
        server.wait_forever()


def _parse_workload(role: ProcessRole, shard: str) -> Workload:
    try:
        workload = Workload(role, Shard.parse(shard))
    except ValueError as error:
        raise UserError(f"--shard {error}") from None
    if workload.shard.total > 1 and not role.does(ProcessRole.WORKER):
        raise UserError(f"--shard is for workers; any {role} process can take any trace.")
    return workload


def _to_browser_url(url: str) -> str:
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def log_warnings() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for library in ("clickhouse_connect", "urllib3.connectionpool"):  # they repeat our own errors
        logging.getLogger(library).setLevel(logging.ERROR)
