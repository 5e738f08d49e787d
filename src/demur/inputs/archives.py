"""Zip files, which .npz and .xlsx also are, read no further than their declared sizes."""

import lzma
import zipfile
import zlib

# What zipfile raises for a damaged, encrypted or strangely packed file.
DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Asked for everything, zipfile unpacks past the declared size before it cuts the result.
    with archive.open(member) as file:
        return file.read(member.file_size + 1)
