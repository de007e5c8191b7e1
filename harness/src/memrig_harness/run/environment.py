"""What a run ran on."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

import torch

import memrig
from memrig.discovery import MECHANISMS, providers
from memrig.engine.loading import revision_of
from memrig.panels import World
from memrig.storage.cache import package_of, source_digest
from memrig_harness.measure import scoring
from memrig_harness.run.model_files import files_digest, folder_of
from memrig_harness.run.models import source_of
from memrig_harness.settings import RunConfig
from memrig_harness.store.results import Environment
from memrig_harness.worlds import file_of, fingerprint

_PACKAGES = ("torch", "transformers", "tokenizers", "numpy", "scipy", "pluggy")


def environment(memory: memrig.Memory, config: RunConfig, world: World) -> Environment:
    host, path = memory.host, memory.runner.path
    distributions = providers(MECHANISMS).get(memory.name, [])
    cuda = host.device.type == "cuda"
    packages = "memrig", "memrig_harness", package_of(type(memory.plugin))
    return Environment(
        model_revision=revision_of(source_of(config.model), config.revision),
        model_folder=str(folder) if (folder := folder_of(config.model)) else None,
        model_files=files_digest(config.model, config.revision),
        model_fingerprint=host.fingerprint,
        chat_template=host.chat.templated,
        chat_fingerprint=host.chat.fingerprint,
        chat_date=host.chat.date,
        scorer=scoring.VERSION,
        world_fingerprint=fingerprint(world),
        world_reader=None if world.invented else world.name,
        world_file=_digest(file_of(config.world)) if config.shuffle else None,
        source={name: source_digest(name)[:16] for name in packages},
        path=path.name,
        kernel=path.kernel,
        device=str(host.device),
        hardware=torch.cuda.get_device_name(host.device)
        if cuda
        else f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        threads=torch.get_num_threads(),
        batch_tokens=host.batch_tokens,
        python=platform.python_version(),
        packages={"memrig": memrig.__version__}
        | {p: version(p) for p in (*distributions, *_PACKAGES)},
        sites=tuple(str(site) for site in memory.sites),
    )


def _digest(file: Path | None) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file else None
