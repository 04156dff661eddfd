"""Makes redacted copies, and looks for secrets in them."""

import json
import zipfile

import snapdiff


def decompressed(folder):
    data = b""
    for path in sorted(folder.rglob("*.snapdiff")):
        with zipfile.ZipFile(path) as archive:
            data += path.name.encode() + path.read_bytes() + b"".join(map(archive.read, archive.namelist()))
    return data


def assert_no_trace(folder, *secrets):
    data = decompressed(folder).lower()
    found = [data[at - 40 : at + 40] for word in secrets if (at := data.find(word.lower().encode())) >= 0]
    assert data and not found, found[:10]
    assert not any(word.lower().encode("utf-16-le") in data for word in secrets)


def essence(report, hides=lambda text: text):
    """Without what depends on how names are spelled: ids, and the order of equals."""
    keys = ("kind", "title", "advice", "trend", "holder", "bytes_by_snapshot", "count_per_interval", "names", "details")
    findings = [
        json.dumps(
            [
                [finding[key] for key in keys],
                finding["types"][:1],
                [site.rpartition(":")[2] for site in finding["sites"]],
            ]
        )
        for finding in report["findings"]
    ]
    types = sorted(list(row.values())[1:] for row in report["growth"]["type"])
    return (
        report["verdict"],
        sorted(findings),
        report["balance"],
        types,
        sorted(n["bytes_delta"] for n in report["noise"]),
    )


def redacted_copy(cli, folder, source):
    """Redact `source` into `folder`, and check that the revealed report on the copies is that on the originals."""
    assert cli("redact", source, "--out", folder / "shared").status == 0
    cli("diff", folder / "shared", "--format", "json", "--top", 0, "--out", folder / "theirs.json")
    revealed = cli("reveal", folder / "theirs.json")
    assert (revealed.err, essence(revealed.json)) == ("", essence(snapdiff.diff(source).to_dict()))
    return folder / "shared"
