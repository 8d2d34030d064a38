"""The app: every route, behind the front."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from app import costly, large_json
from app.service import Service
from app.settings import Settings
from app.web import admission
from app.web.middleware import ASSETS, Front
from app.web.openapi import spec_of
from app.web.route import problem
from app.web.routes import fuse, histograms, policy, rank, status
from app.web.watchdog import watchdog
from model_store.errors import InputError, first_fault

HOT_ROUTES = (policy.POLICY, policy.BATCH, fuse.FUSE, rank.RANK)
ROUTERS = (histograms.router, status.router)


def create_app(settings: Settings) -> ASGIApp:
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        admission.watch()
        costly.guard_this_thread(lambda: admission.SMALL.used > 0)
        large_json.load_kernels()
        async with service.running(), watchdog():
            yield {"service": service}

    def openapi(request: Request) -> Response:
        """A model's features and levels are only for those who may call it.

        Not async, so that FastAPI builds the spec on a thread while requests go on.
        """
        model = service.policy.lineup.live if request.state.trusted else None
        return JSONResponse(spec_of(api, HOT_ROUTES, model, keyed=bool(settings.api_keys)))

    api = FastAPIOffline(
        title="Feedmix",
        summary="Category mix, score fusion and pages for the ranking stage of a feed.",
        version=version("feedmix"),
        lifespan=lifespan,
        redoc_url=None,
        static_url=ASSETS,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (InputError, HTTPException, RequestValidationError), _as_problem
        ),
    )
    api.router.routes[:] = [r for r in api.routes if getattr(r, "path", "") != api.openapi_url]
    api.add_api_route("/openapi.json", openapi, include_in_schema=False)
    for router in ROUTERS:
        api.include_router(router)
    return Front(api, service, HOT_ROUTES)


async def _as_problem(_: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        error = first_fault(error.errors())
    if isinstance(error, InputError):
        return Response(problem(str(error), error.field), 422, media_type="application/json")
    return Response(problem(error.detail), error.status_code, error.headers, "application/json")
