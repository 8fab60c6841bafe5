"""The three APIs that models speak. A request goes on in the one that it came in: none is translated."""

from tribranch.agents.config import Api
from tribranch.agents.wires.base import Json, Reply, Wire
from tribranch.agents.wires.chat import Chat
from tribranch.agents.wires.messages import Messages
from tribranch.agents.wires.responses import Responses

__all__ = ["WIRES", "Json", "Reply", "Wire"]
WIRES: dict[Api, Wire] = {"messages": Messages(), "chat": Chat(), "responses": Responses()}
