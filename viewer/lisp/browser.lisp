;;;; Walks a profile at a prompt, which needs nothing of the terminal and so works in SLIME too.
;;;; The primitives browse and browse_step decide what a line does.

(in-package #:vmscope)

(declaim (ftype (function (&optional (or profile-designator table row) stream) (values &optional))
                browse))
(defun browse (&optional subject (stream *query-io*))
  "Walks a profile at a prompt, from its functions or from a table or row of it."
  (unsampled
    (let* ((table (if (typep subject 'row) (open-row subject) subject))
           (profile (if (typep table 'table) (profile-of table) (profile subject))))
      (flet ((ask (primitive state line)
               (first (cells-of (call-on primitive profile state line (format-for stream))))))
        (loop for answer = (ask "browse" "" (if (typep table 'table) (table-query table) ""))
                then (ask "browse_step" (getf answer :state) (or (read-line stream nil) "quit"))
              while (getf answer :prompt)
              do (format stream "~&~A~A" (getf answer :text) (getf answer :prompt))
                 (finish-output stream)))))
  (values))
