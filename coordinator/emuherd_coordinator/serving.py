"""`emuherd serve`: start a server's parts, keep them going, and stop them."""

import gc
import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from emuherd.errors import EmuherdError, InputError
from emuherd.protocol.join_link import Address, JoinLink
from emuherd_coordinator.admin import access
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.ledger.crowd import hosts, volunteers
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.points import submission
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.scheduling.scheduler import Scheduler
from emuherd_coordinator.server import redis_server
from emuherd_coordinator.server.broker import Broker, BrokerDownError
from emuherd_coordinator.server.checker import checking
from emuherd_coordinator.server.dispatcher import Dispatcher
from emuherd_coordinator.server.exposure import Exposure, exposure
from emuherd_coordinator.server.heartbeats import HeartbeatCounter
from emuherd_coordinator.server.http.listening import listening
from emuherd_coordinator.server.identity import Identity, read_identity, save_identity
from emuherd_coordinator.server.ports import choose_port
from emuherd_coordinator.server.redis_server import PrivateRedis, RedisAccess
from emuherd_coordinator.server.trainer import Trainer
from emuherd_coordinator.storage.folder import Folder, FolderBusyError, server_folder
from emuherd_coordinator.web.app import behind_proxy, create_app
from emuherd_coordinator.web.site import Crowd, Site

_log = logging.getLogger(__name__)

_USUAL_PORT = 8350
_TICK = 0.25
#: Seconds between rounds of offers, so that results that arrive together are answered by one.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_TRAINER_SECONDS = 3.0


@dataclass(frozen=True)
class Options:
    """The options of `emuherd serve`."""

    port: int | None = None
    public: str | None = None
    proxy: str | None = None
    listen: str | None = None
    certificate: Path | None = None
    key: Path | None = None
    redis: str | None = None
    redis_port: int | None = None
    open_joining: bool = False
    check_cores: int = 1


def serve(path: Path, options: Options) -> NoReturn:
    """Serve until interrupted. On a busy folder, or without Redis, serve the dashboard alone."""
    folder, identity = Folder(path), read_identity(path)
    folder.check_writable()
    exposed = exposure(
        path,
        public=options.public,
        proxy=options.proxy,
        listen=options.listen,
        certificate=options.certificate,
        key=options.key,
    )
    existing = options.redis and redis_server.existing_redis(options.redis, public=exposed.public)
    with ExitStack() as stack:
        has_redis = bool(existing or redis_server.installed_redis())
        alone = not _become_scheduler(folder, stack, has_redis=has_redis)
        port = _web_port(identity, exposed, options.port, alone=alone)
        address = exposed.address(port)
        identity = identity.model_copy(update={"dashboard": address})
        crowd = private = None
        if not alone:
            if not existing:
                private = _private_redis(path, identity, options.redis_port, port, exposed)
                stack.callback(private.stop)
            redis = existing or (private and private.access)
            assert redis
            _warn_of_move(folder, identity, address, exposed.fingerprint)
            identity = identity.model_copy(
                update={
                    "address": address,
                    "fingerprint": exposed.fingerprint,
                    "port_behind_proxy": port if exposed.proxy else None,
                    "redis_port": redis.for_volunteers.port if private else identity.redis_port,
                }
            )
            crowd = _start_scheduling(folder, identity, options, exposed, redis, private)
            stack.enter_context(checking(folder, options.check_cores))
        # Beside another server, `emuherd login` goes on leading to that one.
        if not (alone and _is_served(folder)):
            save_identity(path, identity)

        # Pages read through a connection of their own, so that none holds up an upload.
        site = Site(Folder(path), Trainer(Folder(path)), identity, crowd)
        stack.callback(site.trainer.stop)
        app = behind_proxy(create_app(site), address) if exposed.proxy else create_app(site)
        stack.enter_context(listening(app, exposed.web, port, path))
        _log.info("Serving %s at %s.", "the dashboard alone" if alone else "the campaign", address)
        if exposed.proxy:
            _log.info("The proxy must pass requests on to http://127.0.0.1:%d.", port)
        if crowd and exposed.public:
            _log.info("Volunteers need to reach ports %d and %d.", address.port, crowd.queue.port)
        if crowd and crowd.open_link:
            _log.info("Anybody may join with %s", crowd.open_link)
        print(f"Log in once with {access.login_link(folder, time.time(), address)}", flush=True)
        gc.freeze()  # Or every full collection would walk all imports, and stall requests.
        gc.set_threshold(3000)  # A crowd's open connections are slow to walk too.
        _main_loop(site, private)


def _become_scheduler(folder: Folder, stack: ExitStack, *, has_redis: bool) -> bool:
    """Take the scheduler's lock. If volunteers can't be served, say why and return False."""
    if not has_redis:
        _log.warning("No volunteer can work, as %s", redis_server.HOW_TO_GET_REDIS)
        return False
    try:
        stack.enter_context(folder.scheduling())
    except FolderBusyError:
        _log.warning(
            "No volunteer can work through this server, as another emuherd has the folder."
        )
        return False
    return True


def _is_served(folder: Folder) -> bool:
    with folder.ledger.reading() as db:
        running = Wants.FIRST in stored_values.LOCAL_WANTS.get(db)
    return folder.is_scheduled() and not running and read_identity(folder.path).address is not None


def _web_port(identity: Identity, exposed: Exposure, chosen: int | None, *, alone: bool) -> int:
    """Volunteers or a proxy know the port, so it can't move. A dashboard beside them needs one."""
    if exposed.proxy:
        known: int | None = identity.port_behind_proxy or _USUAL_PORT
    else:
        known = identity.port_behind_proxy or (identity.address.port if identity.address else None)
    wanted = chosen or (None if alone else known)
    return choose_port(exposed.web.interface, wanted, known or _USUAL_PORT, "--port")


def _warn_of_move(folder: Folder, before: Identity, address: Address, pin: str | None) -> None:
    with folder.ledger.reading() as db:
        joined = len(volunteers.queue_passwords(db))
    if joined and before.address and (before.address, before.fingerprint) != (address, pin):
        _log.warning(
            "This server was last at %s. Hosts that joined there can't reach it now, as its "
            "address or certificate differs: serve with those options again, or send new links.",
            before.address,
        )


def _private_redis(
    path: Path, identity: Identity, chosen: int | None, web_port: int, exposed: Exposure
) -> PrivateRedis:
    folder, interface = server_folder(path), exposed.redis.interface
    redis_server.end_leftover_redis(folder)
    wanted = chosen or (identity.redis_port if identity.redis_port != web_port else None)
    port = choose_port(interface, wanted, web_port % 65_000 + 1, "--redis-port")
    if port == web_port:
        raise InputError("--port and --redis-port must differ.")
    program = str(redis_server.installed_redis())
    return PrivateRedis(program, folder, interface, port, exposed.redis.certificate)


def _start_scheduling(
    folder: Folder,
    identity: Identity,
    options: Options,
    exposed: Exposure,
    redis: RedisAccess,
    private: PrivateRedis | None,
) -> Crowd:
    scheduler, broker = Scheduler(folder.ledger), Broker(redis, identity.prefix)
    dispatcher = Dispatcher(folder.ledger, scheduler, broker)
    if private:
        _await_redis(private, dispatcher)
    else:
        if exposed.public:
            broker.check_private()
        dispatcher.reconcile()
    scheduler.take_back(LOCAL_HOST)
    if submission.follow_campaign_file(folder, time.time()) is None:
        _log.info("Nothing is queued yet; 'emuherd submit %s' queues tier 1.", folder.path)
    assert identity.address
    link = JoinLink(identity.address, None, identity.fingerprint) if options.open_joining else None
    intake = Intake(folder.ledger, folder.store)
    queue = redis.for_volunteers
    if private and exposed.proxy and exposed.redis.certificate:  # It isn't the proxy's.
        own = {"host": exposed.host, "authority": exposed.redis.certificate.leaf}
        queue = queue.model_copy(update=own)
    with folder.ledger.reading() as db:
        heartbeats = HeartbeatCounter(hosts.last_online(db), time.monotonic())
    return Crowd(folder.ledger, scheduler, intake, dispatcher, queue, link, heartbeats)


def _await_redis(private: PrivateRedis, dispatcher: Dispatcher) -> None:
    """Start Redis, and return once it has its users. The main loop mends any later failure."""
    for _ in range(200):
        private.check_started()
        private.keep_running()
        with suppress(BrokerDownError):
            return dispatcher.reconcile()
        time.sleep(0.05)
    return dispatcher.reconcile()


def _main_loop(site: Site, private: PrivateRedis | None) -> NoReturn:
    while site.crowd is None:
        time.sleep(3600)
    dispatcher, followed, complaint = site.crowd.dispatcher, 0.0, None
    while True:
        dispatcher.wake.clear()
        try:
            if private:
                private.keep_running()
            dispatcher.step()
            if time.monotonic() - followed > _TRAINER_SECONDS:
                followed = time.monotonic()
                site.trainer.follow()
            complaint = None
        except (EmuherdError, OSError) as error:  # A full disk, say. It may be freed.
            if str(error) != complaint:
                _log.error("%s", complaint := str(error))
        dispatcher.wake.wait(_TICK)
        pause = min(max(_SHORTEST_PAUSE, dispatcher.rest), _LONGEST_PAUSE)
        time.sleep(_TICK if dispatcher.trouble else pause)
