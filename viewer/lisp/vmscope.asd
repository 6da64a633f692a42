(defsystem "vmscope"
  :description "A sampling profiler that lives inside SBCL, from categories down to instructions."
  :serial t
  :components ((:file "package")
               (:file "native")
               (:file "tables")
               (:file "profiles")
               (:file "reports")
               (:file "sampling")
               (:file "labels")))
