;;;; Labels, such as route=/login, on the samples of a thread.

(in-package #:vmscope)

(defvar *labels* (make-hash-table :test #'eq :weakness :key :synchronized t)
  "For each thread, its labels as an association list, so that WITH-LABELS can restore them.")

(declaim (ftype (function () (values hash-table &optional)) forget-labels))
(defun forget-labels ()
  (clrhash *labels*))

;; The recorder of a restored image begins with no labels.
(pushnew 'forget-labels sb-ext:*init-hooks*)

(declaim (ftype (function (t) (values string &optional)) label-text))
(defun label-text (object)
  (if (symbolp object) (string-downcase object) (princ-to-string object)))

(declaim (ftype (function ((or string symbol) t) (values (or null string) &optional)) label))
(defun label (key value)
  "Tags this thread's samples with KEY=VALUE from now on. A VALUE of NIL takes the tag off.
Symbols are written in lower case, and other objects as by PRINC. Returns the value replaced."
  (let* ((key (label-text key))
         (value (and value (label-text value)))
         (known (gethash sb-thread:*current-thread* *labels*))
         (old (assoc key known :test #'string=)))
    (if value (call "label" key value) (call "remove_label" key))
    (setf (gethash sb-thread:*current-thread* *labels*)
          (if value (acons key value (remove old known)) (remove old known)))
    (cdr old)))

(declaim (ftype (function (function &rest t) *) call-with-labels))
(defun call-with-labels (body &rest keys-and-values)
  (let ((replaced '()))
    (unwind-protect (loop for (key value) on keys-and-values by #'cddr
                          do (push (list key (label key value)) replaced)
                          finally (return (funcall body)))
      (loop for (key value) in replaced do (label key value)))))

(defmacro with-labels ((&rest keys-and-values) &body body)
  "Evaluates BODY with these labels on this thread, as in (with-labels (:route path) ...), and
returns its values. However BODY ends, each key then has the value that it had before."
  `(call-with-labels (lambda () ,@body) ,@keys-and-values))
