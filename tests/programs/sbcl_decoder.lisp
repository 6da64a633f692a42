;;;; Holds the host's reading of debug information against SBCL's own, for the code in the image.
;;;; Arguments: the library made of sbcl_decoder.c, and Lisp files to compile and load first.

(load-shared-object (second *posix-argv*))

(defparameter *files* (cddr *posix-argv*))

(dolist (file *files*)
  (let ((*standard-output* (make-broadcast-stream))
        (*error-output* (make-broadcast-stream)))
    (load (compile-file file :external-format :utf-8))))

(defun decode (code)
  (sb-sys:with-pinned-objects (code)
    (read-from-string
     (alien-funcall (extern-alien "decode" (function c-string unsigned))
                    (+ (sb-sys:sap-int (sb-kernel:code-instructions code))
                       (sb-kernel:%code-text-size code)
                       -1))
     nil)))

(defun locations-of (function)
  (let ((locations '()))
    (handler-case (sb-di:do-debug-fun-blocks (block function)
                    (sb-di:do-debug-block-locations (location block)
                      (push location locations)))
      (sb-di:no-debug-blocks ()))
    (nreverse locations)))

(defun lambdas-of (code)
  "The compiler's structures for the functions in CODE, in either of the ways it keeps them."
  (let ((info (sb-kernel:%code-debug-info code))
        (unpack (find-symbol "GET-DEBUG-INFO-FUN-MAP" :sb-di)))
    (if unpack
        (remove-if #'integerp (coerce (funcall unpack info) 'list))
        (loop for lambda = (sb-c::compiled-debug-info-fun-map info)
                then (funcall (find-symbol "COMPILED-DEBUG-FUN-NEXT" :sb-c) lambda)
              while lambda
              collect lambda))))

(defun file-bytes (file)
  (with-open-file (stream file :element-type '(unsigned-byte 8))
    (let ((bytes (make-array (file-length stream) :element-type '(unsigned-byte 8))))
      (read-sequence bytes stream)
      bytes)))

(defun is-the-form (location start end)
  "Whether the text between two offsets reads as the form that the debugger finds."
  (let* ((file (sb-di:debug-source-namestring (sb-di:code-location-debug-source location)))
         (text (octets-to-string (file-bytes file) :start start :end end :external-format :utf-8))
         (*package* (find-package :cl-user))
         (sb-impl::*backquote-depth* 9))
    (multiple-value-bind (translations top-form) (sb-di:get-toplevel-form location)
      (let ((form (sb-di:source-path-context
                   top-form (svref translations (sb-di:code-location-form-number location)) 0)))
        (string= (princ-to-string (read-from-string text)) (princ-to-string form))))))

(let ((objects '())
      (counts (list :objects 0 :vague 0 :different 0 :locations 0 :forms 0 :unfound 0 :wrong 0)))
  (sb-vm::map-code-objects (lambda (code) (push code objects)))
  (dolist (code objects)
    (when (and (plusp (sb-kernel:code-n-entries code))
               (typep (sb-kernel:%code-debug-info code) 'sb-c::compiled-debug-info))
      (destructuring-bind (&optional (vague t) lambdas decoded) (decode code)
        (let* ((own (lambdas-of code))
               (locations (loop for lambda in own
                                append (locations-of (sb-di::make-compiled-debug-fun lambda code))))
               (source (sb-c::debug-info-source (sb-kernel:%code-debug-info code))))
          (incf (getf counts :objects))
          (incf (getf counts :locations) (length locations))
          (cond (vague
                 (incf (getf counts :vague))
                 (format *error-output* "vague: ~S~%" code))
                ((not (and (equal (mapcar #'rest lambdas)
                                  (loop for lambda in own
                                        collect (list (sb-c::compiled-debug-fun-start-pc lambda)
                                                      (sb-c::compiled-debug-fun-elsewhere-pc lambda))))
                           (equal (loop for entry in decoded collect (subseq entry 0 3))
                                  (loop for at in locations
                                        collect (list (sb-di::compiled-code-location-pc at)
                                                      (sb-di:code-location-toplevel-form-offset at)
                                                      (sb-di:code-location-form-number at))))))
                 (incf (getf counts :different))
                 (format *error-output* "different: ~S~%" code))
                ((member (sb-c::debug-source-namestring source) *files* :test #'equal)
                 (loop for (nil nil nil start end) in decoded
                       for location in locations
                       do (cond ((zerop end) (incf (getf counts :unfound)))
                                ((is-the-form location start end) (incf (getf counts :forms)))
                                (t (incf (getf counts :wrong))
                                   (format *error-output* "wrong: ~S ~D~%" code start))))))))))
  (format t "{~{\"~(~A~)\": ~D~^, ~}}~%" counts))
