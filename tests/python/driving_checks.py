"""`record` and `connect`, on LuaJIT processes. `Anywhere` runs on each Python."""

import gc
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from unittest import mock

import vmscope

ORCHARD = pathlib.Path(__file__).parents[1] / "programs" / "viewer_orchard.lua"


def lua(code):
    return [os.environ["LUAJIT"], "-e", f"local harvest = dofile [[{ORCHARD}]] {code}"]


# Works for a moment on each line of its input, and answers whether it is being sampled.
SERVANT = lua("""
    local scope = require "vmscope"
    require "vmscope.core".call "listen"
    for seconds in io.lines() do
      harvest(tonumber(seconds))
      local status = scope.status()
      print(status.running or status.attached == true or status.attached == 1)
      io.stdout:flush()
    end""")


def is_sampled(servant, seconds=0):
    servant.stdin.write(b"%f\n" % seconds)
    servant.stdin.flush()
    return {b"true\n": True, b"false\n": False}[servant.stdout.readline()]


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)
        sockets = tempfile.TemporaryDirectory()
        self.addCleanup(sockets.cleanup)
        os.environ["VMSCOPE_TMPDIR"] = sockets.name

    def adopt(self, process):
        self.addCleanup(process.communicate, timeout=30)
        self.addCleanup(process.terminate)
        return process

    def servant(self):
        servant = subprocess.Popen(SERVANT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.assertFalse(is_sampled(self.adopt(servant)))
        return servant

    def assert_sampling_ends(self, servant):
        deadline = time.monotonic() + 20
        while is_sampled(servant):
            self.assertLess(time.monotonic(), deadline, "sampling goes on")
            time.sleep(0.05)

    def assert_harvested(self, recording):
        self.assertIn("harvest", {frame.name for s in recording.samples() for frame in s.stack})


class Anywhere(Case):
    def test_a_command_is_recorded_from_its_first_moment(self):
        with mock.patch("tempfile.tempdir", str(self.folder)):
            recording = vmscope.record(argv=lua("harvest(0.2) print(os.getenv 'CROP') os.exit(3)"),
                                       rate=2000, stdout=subprocess.PIPE, env={"CROP": "pears"})
        profile = recording.wait()
        self.assertEqual(recording.process.communicate(timeout=30)[0], b"pears\n")
        self.assertEqual(recording.process.returncode, 3)
        self.assertEqual(list(self.folder.iterdir()), [])
        samples, info = list(recording.samples()), profile.info()
        self.assertEqual((len(samples), info.rate), (info.samples, 2000))
        self.assertGreater(info.cpu_seconds + info.cost_seconds, 0.19)
        self.assertEqual([s.time for s in samples], sorted(s.time for s in samples))
        self.assertEqual({(s.thread_id, s.thread_name) for s in samples},
                         {(recording.pid, os.path.basename(os.environ["LUAJIT"])[:15])})
        self.assertTrue(all(sample.address for sample in samples))
        self.assert_harvested(recording)

    def test_a_running_process_is_recorded_until_stop(self):
        servant, path = self.servant(), self.folder / "kept.vmscope"
        recording = vmscope.record(pid=servant.pid, path=path)
        self.assertTrue(is_sampled(servant, 0.1) and recording.running)
        self.assertRaisesRegex(vmscope.Error, "stop", recording.samples)
        profile = recording.stop()
        self.assertFalse(is_sampled(servant) or recording.running)
        self.assertIs(recording.stop(), profile)
        self.assertEqual(vmscope.open(path).info().samples, profile.info().samples)
        self.assert_harvested(recording)

    def test_a_connection_looks_while_the_process_runs(self):
        servant = self.servant()
        with vmscope.connect(servant.pid) as connection:
            self.assertFalse(is_sampled(servant))
            connection.start(rate=2000)
            self.assertTrue(is_sampled(servant, 0.1))
            self.assertEqual(connection.status().rate, 2000)
            profile = connection.profile()
            connection.stop()
            self.assertFalse(is_sampled(servant))
            connection.clear()
            self.assertEqual(connection.profile().info().samples, 0)
            connection.start()
        self.assert_sampling_ends(servant)
        self.assertRaisesRegex(vmscope.Error, "closed", connection.profile)
        deaf = self.adopt(subprocess.Popen(["sleep", "60"]))
        self.assertRaisesRegex(vmscope.Error, "listen", vmscope.connect, deaf.pid)
        self.assert_harvested(profile)

    def test_a_forgotten_recording_ends(self):
        servant = self.servant()
        vmscope.record(pid=servant.pid)
        gc.collect()
        self.assert_sampling_ends(servant)


class Once(Case):
    def test_stop_leaves_a_command_running(self):
        with vmscope.record(argv=SERVANT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rec:
            self.assertTrue(is_sampled(self.adopt(rec.process), 0.1))
        self.assert_sampling_ends(rec.process)
        self.assert_harvested(rec)

    def test_wait_ends_by_time_another_thread_or_a_signal_handler(self):
        pid = self.servant().pid
        self.assertIsInstance(vmscope.record(pid=pid).wait(0.05), vmscope.Profile)

        recording = vmscope.record(pid=pid)
        threading.Timer(0.05, recording.stop).start()
        self.assertIs(recording.wait(), recording.profile)

        recording = vmscope.record(pid=pid)
        self.addCleanup(signal.signal, signal.SIGALRM,
                        signal.signal(signal.SIGALRM, lambda *_: recording.stop()))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        self.assertIs(recording.wait(), recording.profile)

    def test_an_exception_stops_the_recording_and_passes(self):
        servant = self.servant()
        with self.assertRaises(KeyError), vmscope.record(pid=servant.pid) as recording:
            raise KeyError
        self.assertFalse(is_sampled(servant) or recording.running)

    def driver(self, code, servant):
        """A script in a process group of its own, as at a terminal, once it has said "ready"."""
        prelude = ("import os, signal, sys, time, vmscope\n"
                   "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
                   f"recording = vmscope.record(pid={servant.pid}, path='kept.vmscope')\n"
                   "def ready(): print('ready', flush=True)\n")
        driver = self.adopt(subprocess.Popen(
            [sys.executable, "-B", "-c", prelude + code], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=self.folder,
            start_new_session=True))
        self.assertEqual(driver.stdout.readline(), b"ready\n")
        self.assertTrue(is_sampled(servant, 0.1))
        return driver

    def test_ctrl_c_ends_the_recording_and_not_the_script(self):
        servant = self.servant()
        for waiting in ("ready(); recording.wait()", "with recording: ready(); time.sleep(60)"):
            driver = self.driver(
                f"{waiting}\nprint(recording.interrupted, any(recording.samples()))", servant)
            os.killpg(driver.pid, signal.SIGINT)
            self.assertEqual(driver.stdout.readline(), b"True True\n")
            self.assertEqual(driver.wait(30), 0)
            self.assertFalse(is_sampled(servant))

    def test_a_script_that_exits_leaves_a_whole_file(self):
        servant = self.servant()
        driver = self.driver("ready(); sys.stdin.readline()", servant)
        os.write(driver.stdin.fileno(), b"\n")
        self.assertEqual(driver.wait(30), 0)
        self.assertFalse(is_sampled(servant))
        self.assert_harvested(vmscope.open(self.folder / "kept.vmscope"))

    def test_sampling_dies_with_the_script_whatever_its_children_do(self):
        servant = self.servant()
        driver = self.driver(
            "if os.fork() == 0: sys.exit()\n"
            "os.wait()\n"
            "if os.fork() == 0: sys.stdin.read(); os._exit(0)\n"
            "ready(); time.sleep(60)", servant)
        driver.kill()
        self.assert_sampling_ends(servant)

    def test_a_program_that_cannot_be_sampled_is_not_left_running(self):
        static, source = self.folder / "static", b"int pause(); int main() { pause(); }"
        subprocess.run(["cc", "-static", "-xc", "-", "-o", static], input=source, check=True,
                       timeout=60)
        reader, writer = os.pipe()
        with open(reader, "rb") as output, mock.patch("vmscope._recording._LOADING", 0.2):
            self.assertRaisesRegex(vmscope.Error, "static", vmscope.record, argv=[static],
                                   mode="wall", stdout=writer, stderr=writer)
            os.close(writer)
            output.read()  # ends only when the program has

    def test_mistakes_name_their_cause_and_leave_nothing(self):
        gone = subprocess.Popen(["true"])
        gone.wait()
        quiet = {"stderr": subprocess.DEVNULL}
        with mock.patch("tempfile.tempdir", str(self.folder)):
            for message, arguments in [
                    (str(gone.pid), {"pid": gone.pid}),
                    ("no-such-program", {"argv": ["no-such-program"], **quiet}),
                    ("rate", {"argv": ["true"], "rate": 0, **quiet}),
                    ("colour", {"argv": ["true"], "colour": "red", **quiet}),
                    ("absent", {"argv": ["true"], "path": self.folder / "absent/file", **quiet})]:
                with self.subTest(message):
                    self.assertRaisesRegex(vmscope.Error, message, vmscope.record, **arguments)
            for arguments in ({}, {"pid": gone.pid, "argv": ["true"]}, {"argv": "true"},
                              {"pid": gone.pid, "cwd": "/"}):
                self.assertRaises(TypeError, vmscope.record, **arguments)
        self.assertEqual(list(self.folder.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
