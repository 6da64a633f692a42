;;;; Reports for a person to read, and the prompt browser.

(in-package #:vmscope)

(declaim (ftype (function (table) (values boolean &optional)) rankingp))
(defun rankingp (table)
  "Whether its first rows are the ones that matter, as those of a listing or a tree are not."
  (let ((cells (and (rows table) (cells (first (rows table))))))
    (and (getf cells :total) (not (get-properties cells '(:kind :depth))))))

(declaim (ftype (function (&rest t &key (:profile profile-designator) (:by (or symbol string))
                                (:limit t) (:stream stream) &allow-other-keys)
                          (values &optional))
                report))
(defun report (&rest parameters &key profile by limit (stream *standard-output*) &allow-other-keys)
  "Prints where the time went: by default the categories, and the hottest functions and code.
BY names any view, such as :LINES, :TREE or :TIMELINE. Other keywords are filters."
  (unsampled
    (let ((filters (without parameters :profile :by :stream)))
      (if by
          (let ((table (apply #'view by :profile profile filters)))
            (write-table table stream :layout (and (eq by :info) :record)
                                      :limit (and (not limit) (rankingp table) 30)))
          (write-lines (call-on "overview" (profile profile) (encode filters) (format-for stream))
                       stream))))
  (values))

(declaim (ftype (function (list) (values table &optional)) hottest-source))
(defun hottest-source (filters)
  (open-row (or (find-if (lambda (row) (cell row :source-key))
                         (rows (apply #'view :functions filters)))
                (fail 'not-found "no sample fell in a function whose source is known"))
            :source))

(declaim (ftype (function (&rest t) (values &optional)) annotate))
(defun annotate (&rest arguments)
  "(annotate [FUNCTION] &key profile source all stream)
Prints the samples on each instruction, or with SOURCE on each line, of FUNCTION: a function, its
name or a part of that. By default that is the hottest of the program's own. ALL unfolds the
stretches without samples. Other keywords are filters."
  (destructuring-bind (function &rest parameters
                       &key profile source all (stream *standard-output*) &allow-other-keys)
      (if (oddp (length arguments)) arguments (cons nil arguments))
    (unsampled
      (let ((filters (list* :profile (profile profile)
                            (without parameters :profile :source :all :stream))))
        (write-table (cond ((not source)
                            (open-row (first (rows (apply #'view :match :text function filters)))
                                      :instructions :fold (not all)))
                           (function (apply #'view :source :function function filters))
                           (t (hottest-source filters)))
                     stream))))
  (values))

;; A prompt needs nothing of the terminal, and so works in SLIME too.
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
