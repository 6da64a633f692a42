"""The part of vmscope's PyPy host that runs in the VM, as the module `_vmscope`.

It may run before the program does, so it imports only modules that are built into PyPy.
"""

import __pypy__
import _cffi_backend
import _thread
import sys
import time
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Optional

    Hook = Optional[Callable[..., object]]

PROBE_TRIES = 5
PROBE_ITERATIONS = 5000
SMALL_OBJECT = 64
PYPY_MAJOR, OLDEST_PYTHON, NEWEST_PYTHON = 7, (3, 9), (3, 11)

# As enum opcode_trait in bytecode.h. The VM says which opcodes jump.
JUMPS_TO, JUMPS_BY, LEAVES, EXTENDS, YIELDS, DELEGATES = 1, 2, 4, 8, 16, 32
TRAITS = {"JUMP_ABSOLUTE": LEAVES, "JUMP_FORWARD": LEAVES, "RETURN_VALUE": LEAVES,
          "RAISE_VARARGS": LEAVES, "RERAISE": LEAVES, "EXTENDED_ARG": EXTENDS,
          "YIELD_VALUE": YIELDS, "YIELD_FROM": YIELDS | DELEGATES}

ffi = _cffi_backend.FFI()
host = types.SimpleNamespace()  # the functions that host.c exports
opnames = ["<%d>" % opcode for opcode in range(256)]


def encode(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeError:
        return text.encode("utf-8", "backslashreplace")


def facts_of(code: types.CodeType) -> "tuple[bytes, bytes, bytes, int, bytes, int, int]":
    lines = getattr(code, "co_linetable" if hasattr(code, "co_linetable") else "co_lnotab", b"")
    return (encode(code.co_name), encode(code.co_filename), code.co_code, len(code.co_code),
            lines, len(lines), code.co_firstlineno & 0xFFFFFFFF)


def list_literals(code: types.CodeType) -> "list[str]":
    """The numbers in a function's source, as PyPy writes them in operations."""
    lines = []
    for value in code.co_consts:
        if type(value) is float:
            lines.append("=%f\n" % value)
        elif type(value) is int and abs(value) <= sys.maxsize:
            lines.append("=%d\n=%d.000000\n" % (value, value))
    return lines


# The self-check. probe.c looks for these functions' frames while they call it.

def show_caller() -> bool:
    caller = sys._getframe(1)
    return bool(host.probe_frames(*facts_of(caller.f_code), caller.f_lineno, caller.f_lasti))


def ask(question: "Callable[[], int]") -> int:
    # These put the call at a position that no other field of the frame equals.
    a = b = c = d = e = f = g = h = question  # noqa: F841
    return a()


def ask_until_compiled(question: "Callable[[], int]") -> bool:
    for _ in range(PROBE_ITERATIONS):
        if ask(question):
            return True
    return False


def read_opcodes() -> "dict[str, Any]":
    """Runs the standard library's module without importing it: the program may have its own."""
    scope: "dict[str, Any]" = {}
    folder = (sys.modules["os"].__file__ or "").rpartition("/")[0]
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    exec(loader("opcode", folder + "/opcode.py").get_code("opcode"), scope)
    return scope


def probe_instructions() -> None:
    """Tells the host what each opcode does, unless they are not as it expects."""
    traits = bytearray(256)
    try:
        module = read_opcodes()
        opnames[:len(module["opname"])] = module["opname"]
        for name, trait in TRAITS.items():
            traits[module["opmap"][name]] = trait
        for opcode in module["hasjabs"]:
            traits[opcode] |= JUMPS_TO
        for opcode in module["hasjrel"]:
            if not opnames[opcode].startswith("SETUP_"):  # these only name a handler
                traits[opcode] |= JUMPS_BY
        # A jump counts in bytes or in instructions. One to the head of a loop shows which.
        loop = ask_until_compiled.__code__.co_code
        head = 2 * loop[::2].index(module["opmap"]["FOR_ITER"])
        back = min(loop[at + 1] for at in range(0, len(loop), 2) if traits[loop[at]] & JUMPS_TO)
        unit = {head: 1, head // 2: 2}[back]
    except (OSError, ImportError, LookupError, AttributeError, ValueError):
        return
    host.use_instructions(bytes(traits), unit)


def probe() -> None:
    def probe_frames() -> bool:  # nested, so that its co_qualname is not taken for its co_name
        for _ in range(PROBE_TRIES):
            # A table of lines that is misread does not lead this far down.
            if show_caller():
                return True
        return False

    tracer, profiler = sys.gettrace(), sys.getprofile()
    sys.settrace(None)
    sys.setprofile(None)
    try:
        probe_instructions()
        has_jit = probe_frames() and ask_until_compiled(host.probe_compiled)
        release, python = getattr(sys, "pypy_version_info")[:3], sys.version_info[:2]
        host.entered(encode("PyPy %d.%d.%d (Python %d.%d)" % (*release, *python)),
                     release[0] == PYPY_MAJOR and OLDEST_PYTHON <= python <= NEWEST_PYTHON, has_jit)
    finally:
        sys.settrace(tracer)
        sys.setprofile(profiler)


def run_unsampled(report: "Callable[..., None]", *arguments: object) -> None:
    """A block that goes unreported for lack of stack or memory is found in the codemap later."""
    try:
        begun = host.begin_work()
        try:
            if begun:
                report(*arguments)
        finally:
            host.end_work(begun)
    except (RecursionError, MemoryError):
        pass


class Hooks:
    """Shares each of pypyjit's hooks between the program and us. PyPy has room for one."""

    def __init__(self, jit: "Any") -> None:
        self.merge_point = jit.DebugMergePoint
        self.real_compile, self.real_abort = jit.set_compile_hook, jit.set_abort_hook
        self.compile_hook: Hook = None
        self.abort_hook: Hook = None
        self.with_operations = True
        self.is_on = False

    def take_over(self, jit: "Any", may_be_set: bool) -> None:
        if may_be_set:
            self.compile_hook, self.abort_hook = self.displace()

        def set_compile_hook(hook: "Hook", operations: bool = True) -> None:
            self.compile_hook, self.with_operations = hook, bool(operations)
            self.install()

        def set_abort_hook(hook: "Hook") -> None:
            self.abort_hook = hook
            self.install()

        set_compile_hook.__doc__ = self.real_compile.__doc__
        set_abort_hook.__doc__ = self.real_abort.__doc__
        jit.set_compile_hook, jit.set_abort_hook = set_compile_hook, set_abort_hook

    def displace(self) -> "list[Hook]":
        """Removes the hooks that are set, and returns them. PyPy has no way to ask for them, so
        this looks for what vanishes from the collector's root that holds them."""
        gc: Any = __import__("gc")
        roots = [(root, gc.get_rpy_referents(root)) for root in gc.get_rpy_roots()
                 if root is not None and gc.get_rpy_memory_usage(root) <= SMALL_OBJECT]
        found: "list[Hook]" = []
        for set_hook in self.real_compile, self.real_abort:
            def mark(*_: object) -> None:
                pass

            set_hook(mark)
            hook = None
            for root, before in roots:
                after = [id(each) for each in gc.get_rpy_referents(root)]
                if type(root) is gc.GcRef and id(mark) in after:
                    set_hook(None)
                    for each in before:
                        if id(each) in after:
                            after.remove(id(each))
                        else:
                            hook = each
                    roots = [(root, gc.get_rpy_referents(root))]
                    break
            set_hook(None)
            found.append(hook if callable(hook) else None)
        return found

    def turn(self, is_on: bool) -> None:
        self.is_on = is_on
        self.install()

    def install(self) -> None:
        if self.is_on:
            self.real_compile(self.on_compile, True)
            self.real_abort(self.on_abort)
        else:
            self.real_compile(self.compile_hook, self.with_operations)
            self.real_abort(self.abort_hook)

    def list_operations(self, operations: "list[Any]") -> bytes:
        """The listing that blocks.h describes."""
        lines, code, function, ids = [], None, 0, {}
        for operation in operations:
            if type(operation) is not self.merge_point:
                lines.append("%d %r\n" % (operation.offset, operation))
            elif operation.jitdriver_name != "pypyjit":
                lines.append("@%d 0 0\n" % operation.call_depth)
            else:
                pycode, position, _ = operation.greenkey
                if pycode is not code:
                    code = pycode
                    if id(code) not in ids:
                        ids[id(code)] = host.function(*facts_of(code))
                        lines += list_literals(code)
                    function = ids[id(code)]
                opcode, argument = pycode.co_code[position:position + 2]
                lines.append("@%d %d %d %4d %s %d\n" % (
                    operation.call_depth, function, position, position, opnames[opcode], argument))
        return encode("".join(lines))

    def report_compilation(self, info: "Any", time_ns: int) -> None:
        host.compiled(info.asmaddr, time_ns, encode(info.jitdriver_name),
                      self.list_operations(info.operations))

    def on_compile(self, info: "Any") -> None:
        run_unsampled(self.report_compilation, info, time.monotonic_ns())
        if self.compile_hook is not None:
            self.compile_hook(info)

    def report_abort(self, key: "Any", reason: str, operations: "list[Any]") -> None:
        where = next((each.greenkey for each in reversed(operations)
                      if type(each) is self.merge_point and each.jitdriver_name == "pypyjit"), key)
        places: "list[int]" = []
        for place in key, where:
            is_python = isinstance(place, tuple)
            places += (host.function(*facts_of(place[0])), place[1]) if is_python else (0, 0)
        host.aborted(*places, encode(reason.replace("ABORT_", "").replace("_", " ").lower()))

    def on_abort(self, driver: str, key: "Any", reason: str, operations: "list[Any]") -> None:
        run_unsampled(self.report_abort, key, reason, operations)
        if self.abort_hook is not None:
            self.abort_hook(driver, key, reason, operations)


class Labels:
    """Keeps the labels in a context variable, and tells the host whenever the context changes:
    greenlets and asyncio's tasks all change it through one function."""

    def __init__(self) -> None:
        contexts: Any = __import__("_contextvars")
        self.variable = variable = contexts.ContextVar("vmscope_labels", default=0)
        real, use_labels = __pypy__.set_contextvar_context, host.use_labels

        def set_contextvar_context(context: "Any") -> None:
            real(context)
            use_labels(0 if context is None else context.get(variable, 0))

        for module in __pypy__, contexts:
            if getattr(module, "set_contextvar_context", None) is real:
                setattr(module, "set_contextvar_context", set_contextvar_context)

    def set(self, key: str, value: "Optional[str]") -> None:
        name, text = encode(key), encode(value or "")
        labels = host.label(self.variable.get(), name, len(name),
                            ffi.NULL if value is None else text, len(text))
        self.variable.set(labels)
        host.use_labels(labels)


def report_thread_name(thread: "Any", threading: "dict[str, Any]") -> None:
    """A name that Python made up is left out, so that one set with prctl still shows. gevent and
    eventlet replace get_ident; a Thread is then a greenlet, with the native id of another."""
    plain, _, target = thread._name.partition(" (")  # as in "Thread-3 (work)"
    kind, _, number = plain.partition("-")
    is_made_up = kind in ("Thread", "Dummy") and number.isdigit() and target[-1:] in ("", ")")
    is_real = isinstance(threading["get_ident"], types.BuiltinFunctionType)
    host.name_thread(thread._ident, thread._native_id if is_real else 0,
                     b"" if is_made_up else encode(thread._name))


def wrap_thread_class(threading: "dict[str, Any]") -> None:
    """Reports the name of each thread now, when it starts, and when it is renamed."""
    kind: Any = threading.get("Thread")
    real_name: Any = getattr(kind, "name", None)
    if not hasattr(kind, "_set_native_id") or not isinstance(real_name, property):
        return
    real_set_native_id, real_set_name = kind._set_native_id, kind.name.fset

    def report(thread: "Any", is_starting: bool = False) -> None:
        try:
            # start() returns while the thread is still on its way from _limbo to _active.
            if is_starting or thread._native_id and (
                    thread in threading["_limbo"] or threading["_active"][thread._ident] is thread):
                report_thread_name(thread, threading)
        except (AttributeError, KeyError, TypeError, OverflowError, RecursionError):
            pass  # it has ended, or the program has changed these private parts

    def set_native_id(thread: "Any") -> None:
        real_set_native_id(thread)
        report(thread, is_starting=True)

    def set_name(thread: "Any", name: object) -> None:
        real_set_name(thread, name)
        report(thread)

    kind._set_native_id, kind.name = set_native_id, real_name.setter(set_name)
    for thread in list(threading.get("_active", {}).values()):
        report(thread)


def follow_thread_names() -> None:
    """Does not import `threading`. That module calls _set_sentinel at the end of its import."""
    real = getattr(_thread, "_set_sentinel", None)

    def set_sentinel() -> object:
        if vars(_thread).get("_set_sentinel") is set_sentinel:
            setattr(_thread, "_set_sentinel", real)
        threading = getattr(sys.modules.get("threading"), "__dict__", {})
        if threading.get("_set_sentinel") is set_sentinel:
            threading["_set_sentinel"] = real
            wrap_thread_class(threading)
        return real and real()

    if "threading" in sys.modules:
        wrap_thread_class(getattr(sys.modules["threading"], "__dict__", {}))
    elif real:
        setattr(_thread, "_set_sentinel", set_sentinel)


jit: "Any" = __import__("pypyjit") if "pypyjit" in sys.builtin_module_names else None
hooks = Hooks(jit) if jit else None
labels: "Optional[Labels]" = None


def enter(exports: "Any", is_first: bool, begun: int) -> None:
    """`is_first` says that none of the program's code has run. `begun` is from begin_work."""
    for row in range(3, sys.maxsize, 3):
        if not exports[row]:
            break
        setattr(host, ffi.string(exports[row]).decode(),
                ffi.cast(ffi.string(exports[row + 1]).decode(), exports[row + 2]))
    try:
        if hooks:
            hooks.take_over(jit, may_be_set=not is_first)
        probe()
        follow_thread_names()
    finally:
        follow_sampling()
        host.end_work(begun)


def follow_sampling() -> None:
    if hooks:
        hooks.turn(bool(host.wants_operations(ffi.NULL)))


def before_start(options: "dict[str, Any]") -> None:
    is_exact = bool(options.get("exact_lines"))
    query = ["exact_lines=1"] if is_exact else []
    if options.get("budget"):
        query.append("budget=1")
    if hooks:
        was_on = hooks.is_on
        hooks.turn(bool(host.wants_operations(encode("&".join(query)))))
        if is_exact and not was_on:
            jit.releaseall()
            __import__("gc").collect()
    host.catch_up()


def label(key: str, value: "Optional[str]") -> None:
    global labels
    if labels is None:
        labels = Labels()
    labels.set(key, value)
