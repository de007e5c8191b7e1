"""pluggy's markers for the memrig hooks."""

import pluggy

PROJECT = "memrig"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
