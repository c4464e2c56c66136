"""Turn every error into a JSON response with `code`, `message`, `field` and `hint`."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from wardcast.core.errors import WardcastError, format_message


class ErrorBody(BaseModel):
    code: str = Field(description="A stable identifier, for programs.")
    message: str
    field: str | None = Field(description="The parameter or key that caused the error.")
    hint: str | None = Field(description="What to do about it.")


class RequestError(WardcastError):
    """An error with its own HTTP `status` and `headers`. Any other `WardcastError` is a 422."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        field: str | None = None,
        hint: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message, code=code, setting=field, hint=hint)
        self.status, self.headers = status, headers


def to_error_body(error: WardcastError) -> ErrorBody:
    hint = format_message(error.hint) if error.hint else None
    message = format_message(error.message)
    return ErrorBody(code=error.code, message=message, field=error.setting, hint=hint)


def to_response(error: WardcastError) -> JSONResponse:
    status, headers = (error.status, error.headers) if type(error) is RequestError else (422, None)
    return JSONResponse(to_error_body(error).model_dump(), status, headers)


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(WardcastError)
    def handle_expected_error(_: Request, error: WardcastError) -> JSONResponse:
        return to_response(error)

    @app.exception_handler(HTTPException)
    def handle_http_error(_: Request, error: HTTPException) -> JSONResponse:
        status, code = error.status_code, HTTPStatus(error.status_code).name.lower()
        return to_response(RequestError(status, code, error.detail, headers=error.headers))

    @app.exception_handler(RequestValidationError)
    def handle_invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        field = next((part for part in first["loc"][1:] if isinstance(part, str)), None)
        message = ": ".join(filter(None, [field, first["msg"].removeprefix("Value error, ")]))
        return to_response(RequestError(422, "invalid_request", message, field=field))

    @app.exception_handler(Exception)
    def handle_unexpected_error(_: Request, error: Exception) -> JSONResponse:
        message, hint = f"unexpected {type(error).__name__}", "see the server's log"
        return to_response(RequestError(500, "internal_error", message, hint=hint))
