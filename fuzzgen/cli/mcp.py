"""Serves the agent's tools over the Model Context Protocol, on standard input and output."""

import asyncio
from importlib.metadata import version

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent, Tool, ToolAnnotations

from fuzzgen.fuzzer.mcp_service import Service
from fuzzgen.proposers.agent.tools import TOOLS


async def serve(service: Service) -> None:
    async def list_tools(*_: object) -> ListToolsResult:
        tools = [
            Tool(
                name=name,
                description=tool.description(),
                input_schema=tool.parameters(),
                annotations=ToolAnnotations(read_only_hint=not tool.tries_cases, open_world_hint=False),
            )
            for name, tool in TOOLS.items()
        ]
        return ListToolsResult(tools=tools)

    async def call_tool(_: object, call: CallToolRequestParams) -> CallToolResult:
        result = await asyncio.wrap_future(service.call(call.name, call.arguments or {}))
        return CallToolResult(content=[TextContent(type="text", text=result.text)], is_error=result.failed)

    server = Server(
        "fuzzgen",
        version=version("fuzzgen"),
        instructions=service.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
