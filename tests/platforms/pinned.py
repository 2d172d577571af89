"""The pinned dependencies, as Debian 13's source packages have them, from this machine's mirror."""

import hashlib
import re

from builds import CACHE, ROOT, install_packages, run

# Debian keeps these archives as they were released, so CMake takes them by their checksums.
UNCHANGED = ["curl", "ffmpeg", "highway", "nlohmann-json3", "pcre2", "utf8proc"]
# It repacks these, so they are unpacked here. The keys are FetchContent's names.
REPACKED = {
    "BOOST": "boost1.83",
    "CLI11": "cli11",
    "FMT": "fmtlib",
    "GOOGLETEST": "googletest",
    "RAPIDCHECK": "rapidcheck",
    "ZLIB": "zlib",
}
FOLDER = CACHE / "sources"
ARCHIVES = FOLDER / "archives"


def archive_of(package):
    return next(FOLDER.glob(f"*/{package}_*.orig.tar.[gx]z"), None)


def download(packages, folder):
    """apt's own lists and settings stay as they are."""
    install_packages("debian-archive-keyring")
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    (FOLDER / "lists/partial").mkdir(parents=True, exist_ok=True)
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (FOLDER / "sources.list").write_text(f"deb-src [signed-by={keyring}] {mirror} trixie main\n")
    settings = {
        "Etc::SourceList": FOLDER / "sources.list",
        "Etc::SourceParts": "-",
        "State::Lists": FOLDER / "lists",
        "Cache": FOLDER / "lists",
    }
    apt = ["apt-get", *(f"-oDir::{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    folder.mkdir(exist_ok=True)
    run(*apt, "source", "--download-only", "--only-source", "--tar-only", *packages, cwd=folder)


def unpack(package):
    folder = FOLDER / "unpacked" / package
    if not folder.exists():
        unfinished = folder.with_name("unfinished")
        run("rm", "-rf", unfinished)
        unfinished.mkdir(parents=True)
        has_top_folder = package != "rapidcheck"
        selection = ["--strip-components=1"] if has_top_folder else []
        if package.startswith("boost"):
            # A release has the headers of all its libraries in one folder.
            selection = ["--transform=s|.*/include/boost/|boost/|", "--wildcards"]
            selection += ["boost/libs/*/include/boost/*", "--exclude=*/test/*/include/*"]
        run("tar", "-xf", archive_of(package), "-C", unfinished, *selection)
        if package == "zlib":
            # Debian leaves out this file of zlib's DLL, which is named though it is not built.
            (unfinished / "win32").mkdir()
            (unfinished / "win32/zlib1.rc").touch()
        unfinished.rename(folder)
    return folder


def pinned_settings():
    """Has CMake build every dependency from its pinned release, without the network."""
    for packages, folder in (UNCHANGED, ARCHIVES), (REPACKED.values(), FOLDER / "repacked"):
        if missing := [package for package in packages if not archive_of(package)]:
            download(missing, folder)
    pins = re.findall(r"SHA256 (\w+)", (ROOT / "cmake/Dependencies.cmake").read_text())
    for package in UNCHANGED:
        assert hashlib.sha256(archive_of(package).read_bytes()).hexdigest() in pins, package
    return [
        "-DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER",
        f"-DWICK_ARCHIVES={ARCHIVES}",
        *(
            f"-DFETCHCONTENT_SOURCE_DIR_{name}={unpack(source)}"
            for name, source in REPACKED.items()
        ),
    ]
