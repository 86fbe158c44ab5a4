"""The Python SDK of Bulkhead. `Sandbox.create()` is the place to start."""

from bulkhead import errors, types
from bulkhead._async.client import AsyncClient
from bulkhead._async.commands import AsyncProcess
from bulkhead._async.sandbox import AsyncSandbox
from bulkhead._failures import BulkheadError, CommandFailed
from bulkhead._options import BuildOptions, CommandOptions, Rules, SandboxOptions
from bulkhead._project_file import ProjectFile
from bulkhead._results import Output, Record, Result
from bulkhead._sync.client import Client
from bulkhead._sync.commands import Process
from bulkhead._sync.sandbox import Sandbox

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncSandbox",
    "BuildOptions",
    "BulkheadError",
    "Client",
    "CommandFailed",
    "CommandOptions",
    "Output",
    "Process",
    "ProjectFile",
    "Record",
    "Result",
    "Rules",
    "Sandbox",
    "SandboxOptions",
    "errors",
    "types",
]
