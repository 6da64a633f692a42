# The Lisp viewer is installed as it is written, where ASDF looks.
$(call copy,$(wildcard viewer/lisp/*.lisp viewer/lisp/*.asd),viewer/lisp,share/common-lisp/source/vmscope)

SBCL ?= sbcl
export SBCL

PACKAGES_test += sbcl sbcl-source cl-ppcre
PACKAGES_test-install += sbcl
PACKAGES_bench += sbcl
PACKAGES_lint += sbcl
LINTERS += lint-lisp

# The compiler is Lisp's linter and type checker. Any warning fails, also one of style.
lint-lisp:
	$(SBCL) --script make/lint.lisp $(abspath $(BUILD))/lint/lisp/ viewer/lisp/vmscope.asd \
	  $(wildcard tests/lisp/*.lisp tests/programs/*.lisp tests/bench/*.lisp)
