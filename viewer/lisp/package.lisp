(defpackage #:vmscope
  (:documentation "A sampling profiler that lives inside SBCL. docs/lisp.md is the manual.")
  (:use #:common-lisp)
  (:shadow #:listen)
  (:export
   ;; Sampling
   #:with-profiling #:start #:stop #:clear #:status #:listen #:connect #:disconnect #:connection
   #:label #:with-labels
   ;; Profiles
   #:profile #:open-profile #:close-profile #:find-sources #:save #:export-profile
   ;; Reading a profile
   #:report #:annotate #:browse #:view #:diff
   #:table #:title #:notes #:rows #:row #:cells #:cell #:open-row
   ;; Conditions
   #:vmscope-error #:invalid-argument #:not-found #:ambiguous-name #:bad-file #:system-failure))
