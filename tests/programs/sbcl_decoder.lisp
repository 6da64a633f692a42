;;;; Holds the host's reading of debug information against SBCL's own, for the code in the image.
;;;; Arguments: the library made of sbcl_decoder.c, and Lisp files to compile and load first.
;;;; With --only before those, the rest of the image is left out.

(load-shared-object (second *posix-argv*))

(defparameter *only* (equal (third *posix-argv*) "--only"))
(defparameter *files* (nthcdr (if *only* 3 2) *posix-argv*))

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

(defun package-of (file)
  (with-open-file (stream file :external-format :utf-8)
    (let ((form (read stream)))
      (find-package (if (eq (first form) 'in-package) (second form) :cl-user)))))

(defun top-form (location)
  "Read as the compiler did. The debugger's own reading leaves out the value of #."
  (let ((source (sb-di:code-location-debug-source location)))
    (with-open-file (stream (sb-di:debug-source-namestring source) :external-format :utf-8)
      (file-position stream (aref (sb-c::debug-source-start-positions source)
                                  (sb-di:code-location-toplevel-form-offset location)))
      (read stream))))

(defun is-the-form (location start end)
  "Whether the text between two offsets reads as the form that has the location's number."
  (let* ((file (sb-di:debug-source-namestring (sb-di:code-location-debug-source location)))
         (text (octets-to-string (file-bytes file) :start start :end end :external-format :utf-8))
         (*package* (package-of file))
         (sb-c::*source-paths* (make-hash-table :test 'eq))
         (*print-pretty* nil))
    (sb-c::find-source-paths (top-form location) 0)
    (loop with ours = (let ((sb-impl::*backquote-depth* 9))
                        (princ-to-string (read-from-string text)))
          for form being the hash-keys of sb-c::*source-paths* using (hash-value path)
          thereis (and (eql (second path) (sb-di:code-location-form-number location))
                       (string= ours (princ-to-string form))))))

(defun is-of-the-files (code)
  (let ((source (sb-c::debug-info-source (sb-kernel:%code-debug-info code))))
    (and (not (typep source 'sb-c::core-debug-source))
         (member (sb-c::debug-source-namestring source) *files* :test #'equal))))

(let ((objects '())
      (counts (list :objects 0 :vague 0 :different 0 :locations 0 :forms 0 :unfound 0 :wrong 0)))
  (sb-vm::map-code-objects (lambda (code) (push code objects)))
  (dolist (code objects)
    (when (and (plusp (sb-kernel:code-n-entries code))
               (typep (sb-kernel:%code-debug-info code) 'sb-c::compiled-debug-info)
               (or (not *only*) (is-of-the-files code)))
      (destructuring-bind (&optional (vague t) lambdas decoded) (decode code)
        (let* ((own (lambdas-of code))
               (locations (loop for lambda in own
                                append (locations-of (sb-di::make-compiled-debug-fun lambda code)))))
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
                ((is-of-the-files code)
                 (loop for (nil nil nil start end) in decoded
                       for location in locations
                       do (cond ((zerop end) (incf (getf counts :unfound)))
                                ((is-the-form location start end) (incf (getf counts :forms)))
                                (t (incf (getf counts :wrong))
                                   (format *error-output* "wrong: ~S ~D~%" code start))))))))))
  (format t "{~{\"~(~A~)\": ~D~^, ~}}~%" counts))
