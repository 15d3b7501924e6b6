"""An image's libraries on a volume, for engines that serve images through FUSE, as rootless and nested ones often do.

There, each library that a program loads costs several round trips to a daemon, which add up to much of a short run.
A volume holds the same files on the engine's own file system.
"""

from contextlib import suppress
from typing import Any

from docker import DockerClient
from docker.errors import APIError

from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox.docker_container import Container

LIBRARIES = "/usr/lib"
COPY_OF = "fuzzgen.copy-of"  # a label: the id of a volume's image
# The mark comes last, so a copy that was cut short is made again.
_FILL = f"""
[ -e /copy/.whole ] || {{ cp -a --remove-destination {LIBRARIES}/. /copy; touch /copy/.whole; }}
echo whole
"""


def library_volume(client: DockerClient, image: str) -> dict[str, Any]:
    """The mount that shows the copy, which is made if need be. Copies of images that have gone are removed."""
    images = set(client.api.images(quiet=True, all=True))
    for volume in client.volumes.list(filters={"label": COPY_OF}):
        if volume.attrs["Labels"][COPY_OF] not in images:
            with suppress(APIError):  # another run got there first
                volume.remove()
    name = f"fuzzgen-libraries-{image[-16:]}"
    mount = {"Type": "volume", "Source": name, "VolumeOptions": {"Labels": {COPY_OF: image}}}
    filler = Container(
        client,
        image=image,
        entrypoint=["flock", "/copy", "sh", "-ec", _FILL],
        mounts=[{**mount, "Target": "/copy"}],
        network_mode="none",
    )
    try:
        reply = filler.replies.read()
    finally:
        errors = filler.close()
    if reply != b"whole\n":
        raise FuzzgenError(f"cannot copy the image's libraries to the volume {name}: {errors}")
    return {**mount, "Target": LIBRARIES, "ReadOnly": True}
