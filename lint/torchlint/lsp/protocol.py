"""The answers that LSP 3.17 prescribes for messages out of turn, where pygls gives another or none."""

from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol


class Protocol(LanguageServerProtocol):
    _is_initialized = False

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        if method is None or method == types.EXIT or (refusal := self._refusal(method)) is None:
            super().handle_message(message)
            self._is_initialized |= method == types.INITIALIZE
        elif hasattr(message, "id"):  # A notification is dropped.
            self._send_response(message.id, error=refusal)

    def structure_message(self, data: dict[str, Any]) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=self._refusal(data["method"]) or error.to_response_error())
            raise

    def _refusal(self, method: str) -> types.ResponseError | None:
        if self._shutdown:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "the server has been shut down")
        if self._is_initialized and method == types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.InvalidRequest, "`initialize` may be sent only once")
        if not self._is_initialized and method != types.INITIALIZE:
            return types.ResponseError(types.ErrorCodes.ServerNotInitialized, "`initialize` must come first")
        return None
