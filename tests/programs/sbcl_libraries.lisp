;;;; Four kinds of work in SBCL's own libraries. Prints the CPU time that each took, as JSON.

(eval-when (:compile-toplevel :load-toplevel :execute)
  (require :sb-md5)
  (let ((*posix-argv* nil))
    (load (merge-pathnames "sbcl_work.lisp" (or *compile-file-truename* *load-truename*)))))

(defvar *bytes* (make-array 1000000 :element-type '(unsigned-byte 8) :initial-element 7))
(defvar *numbers* (loop for i below 10000 collect (mod (* i 7919) 10007)))

(defun hashing () (length (sb-md5:md5sum-sequence *bytes*)))
(defun sorting () (length (sort (copy-list *numbers*) #'<)))
(defun printing () (length (read-from-string (format nil "~S" *numbers*))))
(defun compiling () (functionp (compile nil '(lambda (list) (loop for x in list sum (* x x))))))

(let ((spent (list 'hashing 0 'sorting 0 'printing 0 'compiling 0)))
  (for-seconds 1.5
    (loop for work in '(hashing sorting printing compiling)
          do (incf (getf spent work) (timed (funcall work)))))
  (apply #'tell spent))
