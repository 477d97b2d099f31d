"""Runs one OpenStack service, with a new database, in the directory that holds its configuration.

Usage: services.py NAME ADMIN_PASSWORD LISTENING_FD

It runs on Debian's Python with the unpacked packages, so it imports nothing of the tests'.
"""

import importlib
import os
import socket
import sqlite3
import sys
import threading
from pathlib import Path
from typing import Any

NAME, ADMIN_PASSWORD, LISTENER = sys.argv[1:]


def load(module: str) -> Any:
    return importlib.import_module(module)


def manage(*arguments: str) -> None:
    """Runs NAME-manage in a fork, which spares it the imports that the service needs anyway."""
    main = load(f"{NAME}.cmd.manage").main
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            sys.exit(f"{NAME}-manage {' '.join(arguments)} failed")
        return
    config = "glance-api.conf" if NAME == "glance" else f"{NAME}.conf"
    sys.argv = [f"{NAME}-manage", "--config-file", config, *arguments]
    sys.exit(main())


def create(*databases: str) -> None:
    """Without a write-ahead log, a service's readers lock out its own writes."""
    for name in databases:
        sqlite3.connect(f"{name}.db").execute("PRAGMA journal_mode=WAL").connection.close()


def create_tables(database: str, metadata: Any) -> None:
    create(database)
    engine = load("sqlalchemy").create_engine(f"sqlite:///{database}.db")
    with engine.connect() as connection:
        connection.execute("PRAGMA synchronous=OFF")
        metadata.create_all(connection)


def speed_up_sqlalchemy() -> None:
    """Keeps compiled queries, and connections, each of which must parse the whole schema."""
    sqlalchemy = load("sqlalchemy")
    create_engine = sqlalchemy.create_engine
    pool = {"poolclass": sqlalchemy.pool.QueuePool, "max_overflow": -1, "query_cache_size": 5000}
    sqlalchemy.create_engine = lambda url, **options: create_engine(url, **{**options, **pool})


def keystone(url: str) -> Any:
    wsgi = load("keystone.server.wsgi")
    create("keystone")
    manage("db_sync")
    manage(
        "bootstrap",
        f"--bootstrap-password={ADMIN_PASSWORD}",
        "--bootstrap-region-id=RegionOne",
        f"--bootstrap-public-url={url}/v3",
    )
    return wsgi.initialize_public_application()


def placement(url: str) -> Any:
    wsgi = load("placement.wsgi")
    create("placement")
    manage("db", "sync")
    return wsgi.init_application()


def glance(url: str) -> Any:
    create_tables("glance", load("glance.db.sqlalchemy.models").BASE.metadata)
    return load("glance.common.wsgi_app").init_app()


def neutron(url: str) -> Any:
    config = load("neutron.common.config")
    config.register_common_config_options()
    # Its migrations do not run on SQLite.
    create_tables("neutron", load("neutron.db.migration.models.head").get_metadata())
    config.init(["--config-file", "neutron.conf"])
    config.setup_logging()
    load("neutron.objects").register_objects()
    driver = load("neutron.tests.unit.plugins.ml2.drivers.mechanism_logger").LoggerMechanismDriver
    driver.bind_port = lambda _, port: port.set_binding(
        port.segments_to_bind[0]["id"], "other", {}, status="ACTIVE"
    )
    return remembering_networks(config.load_paste_app("neutron"))


def remembering_networks(app: Any) -> Any:
    """Nova reads a network many times for each boot, which is half of Neutron's work."""
    webob = load("webob")
    replies: dict[tuple[str, str], Any] = {}

    def serve(environ: Any, start_response: Any) -> Any:
        request = webob.Request(environ)
        if not request.path.startswith(("/v2.0/networks", "/v2.0/subnets")):
            return app(environ, start_response)
        key = request.headers.get("X-Auth-Token"), request.path_qs
        if request.method != "GET":
            reply = request.get_response(app)
            replies.clear()
        elif (reply := replies.get(key)) is None:
            reply = replies[key] = request.get_response(app)
        return reply.copy()(environ, start_response)

    return serve


def nova(url: str) -> Any:
    """All of Nova is in one process, so that an in-memory transport can replace RabbitMQ."""
    config, objects = load("nova.config"), load("nova.objects")
    config.parse_args(["nova", "--config-file", "nova.conf"])
    load("oslo_log.log").setup(config.CONF, "nova")
    objects.register_all()
    create_tables("nova_api", load("nova.db.api.models").BASE.metadata)
    admin = load("nova.context").get_admin_context()
    for number, database in enumerate(["cell0", "nova"]):
        create_tables(database, load("nova.db.main.models").BASE.metadata)
        objects.CellMapping(
            admin,
            name=f"cell{number}",
            uuid=f"00000000-0000-0000-0000-00000000000{number}",
            transport_url="fake:/",
            database_connection=f"sqlite:///{os.getcwd()}/{database}.db",
        ).create()

    def console(_driver: Any, _context: Any, instance: Any) -> str:
        file = Path("console", instance.uuid)
        return file.read_text() if file.exists() else ""

    load("nova.virt.fake").FakeDriver.get_console_output = console
    # Naming each listed server's groups takes two calls to Neutron, and nothing here reads them.
    groups = load("nova.network.security_group_api")
    groups.get_instances_security_groups_bindings = lambda *arguments, **options: {}
    hosts = {"conductor": ["rig"], "compute": ["az1-host", "az2-host"], "scheduler": ["rig"]}
    service = load("nova.service").Service
    for kind, names in hosts.items():
        for host in names:
            service.create(host, f"nova-{kind}", kind, periodic_enable=False).start()
    objects.host_mapping.discover_hosts(admin)
    return load("nova.api.wsgi").Loader().load_app("osapi_compute")


def exit_with_parent(read: Any = os.read) -> None:
    read(0, 1)
    os._exit(0)


def main() -> None:
    del sys.argv[1:]
    threading.Thread(target=exit_with_parent, daemon=True).start()
    eventlet = load("eventlet")
    if NAME in ("nova", "neutron"):
        eventlet.monkey_patch()
    # The originals probe the default route, and ask DNS.
    load("oslo_utils.netutils").get_my_ipv4 = lambda: "127.0.0.1"
    socket.getfqdn = lambda name="": "localhost"
    speed_up_sqlalchemy()
    listener = load("eventlet.green.socket").socket(fileno=int(LISTENER))
    app = globals()[NAME](f"http://127.0.0.1:{listener.getsockname()[1]}")
    # What is loaded by now stays, and need not be searched for garbage again and again.
    load("gc").freeze()
    load("gc").enable()
    load("eventlet.wsgi").server(listener, app)


if __name__ == "__main__":
    load("gc").disable()
    main()
