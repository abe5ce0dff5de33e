import subprocess

IDENTITY = ["-c", "safe.directory=*", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]


def git(folder, *args):
    done = subprocess.run(["git", *IDENTITY, *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files, message="Change files"):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def make_repo(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main")
    commit(folder, files or {"README.md": "A sample project\n"}, "Begin")
    return folder
