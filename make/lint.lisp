;;;; lint.lisp FOLDER SYSTEM FILE...: compiles an ASDF system, then other files that may use it, into
;;;; FOLDER. It fails on any warning.

(require :asdf)
(require :sb-posix)
(require :sb-sprof)

(destructuring-bind (folder system &rest files) (rest *posix-argv*)
  (let ((*compile-verbose* nil)
        (warnings 0))
    (asdf:initialize-output-translations
     `(:output-translations (t (,folder :**/ :*.*.*)) :ignore-inherited-configuration))
    (asdf:load-asd (truename system))
    (handler-bind ((warning (lambda (condition)
                              (unless (typep condition 'sb-kernel:redefinition-warning)
                                (format *error-output* "~&~A~%" condition)
                                (incf warnings)))))
      (asdf:load-system (pathname-name system) :force t)
      (dolist (file files)
        (when (nth-value 2 (compile-file file :output-file (merge-pathnames "file.fasl" folder)))
          (incf warnings))))
    (exit :code (min warnings 1))))
