"""Prefect's environment variables. It reads them once, so they are set before it is imported."""

import os
import tomllib
from pathlib import Path

from wardcast.core.errors import UserError
from wardcast.orchestration.access import load_or_create_credentials
from wardcast.settings.service import Service
from wardcast.warehouse.workspace import Workspace

SERVER_AUTH_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


def configure_client(console_level: str = "CRITICAL") -> None:
    """Disable telemetry and set `console_level`. Prefect's UI has the complete log regardless."""
    os.environ.update(NO_TELEMETRY)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", console_level)


def find_configured_api_url() -> str | None:
    """Return the API URL from the environment or from `prefect config set`, if there is one.

    The profile is parsed here, because importing Prefect would freeze its settings too early.
    """
    if "PREFECT_API_URL" in os.environ:
        return os.environ["PREFECT_API_URL"] or None
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    path = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser()
    try:
        profiles = tomllib.loads(path.read_text("utf-8"))
    except OSError:
        return None
    except ValueError as error:
        raise UserError(f"{path}: Prefect's profiles cannot be read: {error}") from None
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    return profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL") or None


def get_credentials_path(workspace: Workspace) -> Path:
    """Return the file with the generated `user:password` of the server of `workspace`."""
    return workspace.prefect_home / "password"


def use_workspace_server(workspace: Workspace, api_url: str) -> None:
    """Point this process and its children at the server of `workspace`, at `api_url`."""
    os.environ["PREFECT_HOME"] = str(workspace.prefect_home)
    os.environ["PREFECT_API_URL"] = api_url
    os.environ["PREFECT_API_AUTH_STRING"] = _read_credentials(workspace)
    # A hospital's web proxy cannot reach this machine's loopback.
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(
        filter(None, [no_proxy, "127.0.0.1"])
    )


def build_server_environment(
    workspace: Workspace, service: Service, has_ui: bool, is_migrated: bool
) -> dict[str, str]:
    """Return the environment of the server of `workspace`, with its UI enabled if `has_ui`.

    If its database `is_migrated`, it skips Alembic's check, which takes a fifth of its startup.
    """
    home = workspace.prefect_home
    defaults = {
        "PREFECT_SERVER_UI_ENABLED": str(has_ui),
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(has_ui),
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": str(not is_migrated),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Otherwise any web page that the operator opens could call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{service.port}",
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": (
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": f"P{service.keep_prefect_days}D",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
        # Prefect rounds this down, and at 0 the idle server uses an entire core.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    fixed = {
        "PREFECT_HOME": str(home),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        SERVER_AUTH_VARIABLE: _read_credentials(workspace),
    }
    return defaults | dict(os.environ) | NO_TELEMETRY | fixed


def prepare_credentials(workspace: Workspace) -> None:
    """Generate credentials in `workspace` unless the operator has set some.

    Call it before the server starts: any client of its API can run code as this user.
    """
    if os.environ.get(SERVER_AUTH_VARIABLE):
        get_credentials_path(workspace).unlink(missing_ok=True)
    else:
        load_or_create_credentials(get_credentials_path(workspace))


def _read_credentials(workspace: Workspace) -> str:
    """The file exists only if the server was started without the operator's credentials."""
    path = get_credentials_path(workspace)
    return (
        path.read_text("utf-8").strip()
        if path.exists()
        else os.environ.get(SERVER_AUTH_VARIABLE, "")
    )
