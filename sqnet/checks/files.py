"""That every file which sqnet wrote in a design's folder is there, and still as it was."""

from collections.abc import Collection

from sqnet.graph import folders
from sqnet.graph.design import Design
from sqnet.verification.session import Scenario


def check_files(design: Design, simulated: Collection[str]) -> list[Scenario]:
    """A failure for each file that is missing or changed, or else one pass for them all.

    The ``simulated`` files are Verilog that is judged by what it does, and so may be edited.
    """
    record = folders.read_record(design.folder)
    if not record:
        problem = "it is missing, and it lists the files to check; copy the folder with it"
        return [Scenario(folders.RECORD, "failed", problem)]
    failures = []
    for name, digest in record.items():
        path = design.folder / name
        if not path.is_file():
            failures.append(Scenario(name, "failed", "it is missing"))
        elif name not in simulated and not _is_unchanged(path.read_bytes(), digest):
            problem = "it is not as sqnet wrote it; keep a version of your own under another name"
            failures.append(Scenario(name, "failed", problem))
    return failures or [Scenario("files", "passed", f"all {len(record)} are there")]


def _is_unchanged(content: bytes, digest: str) -> bool:
    # A checkout may have changed the line ends.
    return digest in map(folders.digest, (content, content.replace(b"\r\n", b"\n")))
