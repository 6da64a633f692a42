;;;; Walks a profile at a prompt, which needs nothing of the terminal and so works in SLIME too.

(in-package #:vmscope)

(defparameter *page-size* 20)

(defparameter *help*
  "3                 open row 3
callers 3         open it another way: callees, source, mixed, histogram
lines             go to a view, which may have filters: tree?category=gc
views             list the views
Enter, up, hot    the next page, the one before, the one with the hottest row
back              the table before
save PATH         write the profile to a file
quit              leave")

(defstruct (page (:constructor make-page (table &optional (first 0))) (:copier nil))
  (table nil :type table :read-only t)
  (first 0 :type (integer 0)))

(declaim (ftype (function (table function) (values (integer 0) &optional)) first-row-near))
(defun first-row-near (table weight)
  "Where to begin a page, so that the row of the greatest WEIGHT is on it."
  (let* ((weights (mapcar weight (rows table)))
         (best (position (reduce #'max weights :initial-value 0) weights :test #'=)))
    (if (and best (>= best *page-size*)) (- best (floor *page-size* 2)) 0)))

(declaim (ftype (function (row) (values real &optional)) heat))
(defun heat (row)
  (destructuring-bind (&key self-percent kind &allow-other-keys) (cells row)
    (if (equal kind "region") 0 (or self-percent 0))))

(declaim (ftype (function (table) (values page &optional)) open-page))
(defun open-page (table)
  (make-page table (first-row-near table (lambda (row) (or (getf (cells row) :focus) 0)))))

(declaim (ftype (function (table string) (values row &optional)) numbered-row))
(defun numbered-row (table text)
  (let ((number (ignore-errors (parse-integer text))))
    (or (and number (plusp number) (nth (1- number) (rows table)))
        (fail 'not-found "there is no row ~A; this table has ~:D" text (length (rows table))))))

(declaim (ftype (function (string cons stream) (values list &optional)) obey))
(defun obey (line pages stream)
  "Returns the pages, newest first, to go on with; or NIL to stay without showing them again."
  (let* ((space (or (position #\Space line) (length line)))
         (word (subseq line 0 space))
         (rest (string-left-trim " " (subseq line space)))
         (how (find word '(:callers :callees :source :mixed :histogram) :test #'string-equal))
         (page (first pages))
         (table (page-table page)))
    (flet ((is (&rest words) (member word words :test #'string-equal))
           (visit (table) (cons (open-page table) pages))
           (turn-to (first)
             (when (< first (length (rows table)))
               (setf (page-first page) (max first 0))
               pages)))
      (cond ((is "") (turn-to (+ (page-first page) *page-size*)))
            ((is "up") (turn-to (- (page-first page) *page-size*)))
            ((is "hot") (turn-to (first-row-near table #'heat)))
            ((is "back" "b") (or (rest pages) pages))
            ((is "help" "?") (format stream "~&~A~%" *help*))
            ((is "views") (write-table (make-table (call "views")) stream))
            ((is "save") (format stream "~&Saved ~A~%" (save rest :profile (table-profile table))))
            ((digit-char-p (char word 0)) (visit (open-row (numbered-row table word))))
            ((and how (string/= rest "")) (visit (open-row (numbered-row table rest) how)))
            (t (visit (view line :profile (table-profile table))))))))

(declaim (ftype (function (&optional (or profile-designator table row) stream) (values &optional))
                browse))
(defun browse (&optional subject (stream *query-io*))
  "Walks a profile at a prompt, from its functions or from a table or row of it."
  (unsampled
    (let ((pages (list (open-page (typecase subject
                                    (table subject)
                                    (row (open-row subject))
                                    (t (view :functions :profile subject)))))))
      (flet ((show ()
               (write-table (page-table (first pages)) stream
                            :numbered t :first (page-first (first pages)) :limit *page-size*))
             (ask ()
               (format stream "~&vmscope> ")
               (finish-output stream)
               (string-trim '(#\Space #\Tab #\Return) (or (read-line stream nil) "quit"))))
        (show)
        (format stream "~&Type a row's number to open it, or help.~%")
        (loop for line = (ask)
              until (member line '("quit" "q") :test #'string-equal)
              do (handler-case (let ((next (obey line pages stream)))
                                 (when next
                                   (setf pages next)
                                   (show)))
                   (vmscope-error (condition) (format stream "~&~A~%" condition)))))))
  (values))
