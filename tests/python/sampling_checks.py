"""A Python that samples itself. `Anywhere` runs on each Python, and the others on theirs.

A profile's samples stand for CPU time, so their weights are compared with the thread's own clock.
"""

import asyncio
import contextvars
import gc
import inspect
import os
import tempfile
import threading
import time
import traceback
import unittest

import vmscope

SLICE = 0.1  # seconds of CPU time; a profile must tell one from two


def spin(count):
    total = 0
    for number in range(count):
        total += number * number % 7
    return total


def burn(slices=1):
    end = time.thread_time() + slices * SLICE
    while time.thread_time() < end:
        spin(20_000)
    return slices


class Case(unittest.TestCase):
    def setUp(self):
        gc.collect()  # or else `burn` may close old profiles, which is the viewer's unsampled work
        self.addCleanup(vmscope.clear)
        self.addCleanup(vmscope.stop)

    def assert_slices(self, profile, slices):
        """Within half a slice. Time that no sample covers is reported, and so allowed for."""
        seconds = sum(sample.weight for sample in profile.samples())
        self.assertLess(seconds, (slices + 0.5) * SLICE)
        self.assertGreater(seconds + profile.info().unseen_seconds, (slices - 0.5) * SLICE)
        self.assertGreater(seconds, 0)


class Anywhere(Case):
    def test_a_block_gets_its_own_samples(self):
        with vmscope.spy():
            burn()
        with vmscope.spy(rate=2000) as profile:
            self.assertRaisesRegex(vmscope.Error, "not ready", profile.functions)
            burn()
        self.assertFalse(vmscope.status().running)
        self.assertEqual(profile.info().rate, 2000)
        self.assert_slices(profile, 1)

    def test_an_exception_passes_and_the_profile_stays(self):
        with self.assertRaises(ZeroDivisionError), vmscope.spy() as profile:
            burn() / 0
        self.assertFalse(vmscope.status().running)
        self.assert_slices(profile, 1)

    def test_start_stop_clear_and_save(self):
        for _ in range(2):
            vmscope.start()
            burn()
            vmscope.stop()
            burn(0.6)
        self.assert_slices(vmscope.profile(), 2)
        with tempfile.TemporaryDirectory() as folder:
            vmscope.save(path := os.path.join(folder, "saved.vmscope"))
            self.assertEqual(vmscope.open(path).info().samples, vmscope.status().taken)
        vmscope.clear()
        self.assertEqual(list(vmscope.profile().samples()), [])

    def test_a_block_inside_other_sampling_leaves_it_whole(self):
        vmscope.start(rate=500)
        with vmscope.spy() as outer:
            burn()
            with vmscope.spy(rate=2000) as inner:
                burn()
            self.assertEqual(vmscope.status().rate, 500)
        burn()
        self.assertTrue(vmscope.status().running)
        self.assert_slices(inner, 1)
        self.assert_slices(outer, 2)
        self.assert_slices(vmscope.profile(), 3)

    def test_blocks_of_two_threads_may_overlap(self):
        shared, profiles = vmscope.spy(), []
        entered, left = threading.Event(), threading.Event()

        def later():
            with shared as profile:
                entered.set()
                left.wait(30)
                burn(2)
            profiles.append(profile)

        thread = threading.Thread(target=later)
        with shared as first:
            burn()
            thread.start()
            entered.wait(30)
        left.set()
        thread.join()
        self.assertFalse(vmscope.status().running)
        self.assert_slices(first, 1)
        self.assert_slices(profiles[0], 2)

    def test_a_decorated_function_is_itself_and_reports_once_a_call(self):
        reports = []

        @vmscope.spy(report=reports.append)
        def descend(depth, *, slices):
            """Goes down."""
            return descend(depth - 1, slices=slices) if depth else burn(slices)

        self.assertIsNone(descend.profile)
        self.assertEqual((descend(5, slices=2), descend(0, slices=1)), (2, 1))
        self.assertEqual(descend.__doc__, "Goes down.")
        self.assertEqual(str(inspect.signature(descend)), "(depth, *, slices)")
        self.assertEqual(len(reports), 2)
        self.assertIs(descend.profile, reports[1])
        self.assert_slices(reports[0], 2)

    def test_methods_generators_and_coroutines_are_covered_to_their_end(self):
        class Worker:
            @vmscope.spy
            def method(self):
                return burn()

        @vmscope.spy
        def generator():
            yield 0
            yield burn()

        @vmscope.spy
        async def coroutine():
            await asyncio.sleep(0)
            return burn()

        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        self.assertEqual(Worker().method(), 1)
        self.assertEqual(list(generator()), [0, 1])
        self.assertEqual(loop.run_until_complete(coroutine()), 1)
        for function in (Worker.method, generator, coroutine):
            self.assert_slices(function.profile, 1)

    def test_a_wrong_option_starts_nothing(self):
        wrong = vmscope.spy(rate=0)(burn)
        for _ in range(2):
            self.assertRaisesRegex(vmscope.Error, "rate", wrong)
        self.assertRaisesRegex(vmscope.Error, "rat", vmscope.start, rat=5)
        self.assertRaisesRegex(TypeError, "keywords", vmscope.spy, 1000)
        self.assertFalse(vmscope.status().running)

    def test_the_viewer_is_not_sampled(self):
        with vmscope.spy() as earlier:
            burn()
        with vmscope.spy() as profile:
            end = time.thread_time() + 3 * SLICE
            while time.thread_time() < end:
                str(earlier)
        self.assertLess(sum(sample.weight for sample in profile.samples()), SLICE)

    def test_labels(self):
        with vmscope.spy() as profile:
            vmscope.label("route", "/a&b")
            burn()
            vmscope.label("route", None)
            burn()
        self.assert_slices(profile.filter(label={"route": "/a&b"}), 1)

    def test_a_forked_child_can_spy(self):
        with vmscope.spy() as profile:
            if (child := os.fork()) == 0:
                try:
                    gc.collect()  # the first one copies the heap, and could outlast a slice
                    with vmscope.spy() as own:
                        burn()
                    self.assert_slices(own, 1)
                    os._exit(0)
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(profile.info().processes, 1)


class OnPyPy(Case):
    def test_python_functions_open_down_to_instructions(self):
        with vmscope.spy() as profile:
            burn(3)
        hottest = profile.functions()[0]
        self.assertEqual((hottest.name, hottest.file), ("spin", __file__))
        self.assertEqual(hottest.callers()[0].name, "burn")
        self.assertIn("number * number % 7", str(hottest.source()))
        listing = hottest.instructions()
        hot = max((row for row in listing if row.kind == "instruction"), key=lambda row: row.self)
        self.assertEqual(vmscope.stack_at(hot.address)[0].name, "spin")
        stacks = {tuple(frame.name for frame in sample.stack[:2]) for sample in profile.samples()}
        self.assertIn(("spin", "burn"), stacks)


class OnCPython(Case):
    def test_python_functions_open_down_to_lines(self):
        with vmscope.spy() as profile:
            burn()
        hottest = profile.functions()[0]
        self.assertEqual((hottest.name, hottest.file), ("spin", __file__))
        self.assertEqual(hottest.callers()[0].name, "burn")
        self.assertIn("number * number % 7", profile.lines()[0].text)

    def test_labels_follow_tasks_among_many_variables(self):
        async def serve(route, variables):
            for number in range(variables):
                contextvars.ContextVar(str(number)).set(number)
            vmscope.label("route", route)
            await asyncio.sleep(0)
            burn()
            vmscope.label("route", None)
            await asyncio.sleep(0)
            burn(0.6)

        async def main():
            await asyncio.gather(serve("/few", 0), serve("/many", 3000))

        with vmscope.spy() as profile:
            asyncio.run(main())
        for route in "/few", "/many":
            self.assert_slices(profile.filter(label={"route": route}), 1)


if __name__ == "__main__":
    unittest.main()
