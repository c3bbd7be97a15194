import signal
from pathlib import Path


def test_the_demo_shows_that_system_pods_stay_and_keeps_the_cluster_until_told(tolerate):
    demo = tolerate.start("demo", "--keep")
    lines = []
    for line in demo.stdout:
        lines.append(line.strip())
        if "Ctrl-C" in line:
            break
    kubeconfig, programs = (line.partition("=")[2] for line in lines if line.startswith("export"))
    checked = tolerate(
        "check", "sunk", env={"KUBECONFIG": kubeconfig, "PATH": programs.replace('"$PATH"', "/bin:/usr/bin")}
    )
    demo.send_signal(signal.SIGINT)
    demo.communicate()

    assert any("system pods stayed" in line for line in lines)
    assert any(line.startswith("Deployment/research/notebook") and line.endswith("0 of 2") for line in lines)
    assert (checked.code, demo.returncode, Path(kubeconfig).exists()) == (0, 0, False)
