;;;; Tables and their rows, and how they print.

(in-package #:vmscope)

(defclass table ()
  ((title :initarg :title :reader title :type string)
   (notes :initarg :notes :reader notes :type list
          :documentation "What was lost or is not known. Printing shows these too.")
   (rows :reader rows :type list)
   (profile :initarg :profile :reader table-profile)
   (query :initarg :query :reader table-query :type (or null string))
   (native :initarg :native :reader table-native :type native-rows))
  (:documentation "A view of a profile. PRINC prints it in full."))

(defclass eager-class (standard-class) ()
  (:documentation "Its instances' slots seem bound, so an inspector has SLOT-UNBOUND fill them."))

(defmethod sb-mop:validate-superclass ((class eager-class) (superclass standard-class))
  t)

(defmethod sb-mop:slot-boundp-using-class ((class eager-class) instance slot)
  (declare (ignore instance slot))
  t)

(defclass row ()
  ((cells :initarg :cells :reader cells :type list
          :documentation "A property list. What is not known is NIL.")
   (opened :documentation "The rows of the next level.")
   (callers)
   (callees)
   (table :initarg :table :reader row-table :type table))
  (:documentation "One row of a table. OPEN-ROW, or any inspector, leads on from it.")
  (:metaclass eager-class))

(declaim (ftype (function (native-rows &optional t t) (values table &optional)) make-table))
(defun make-table (native &optional profile query)
  (multiple-value-bind (title notes rows) (read-rows native)
    (let ((table (make-instance 'table :title title :notes notes :native native
                                       :profile profile :query query)))
      (setf (slot-value table 'rows)
            (loop for cells in rows collect (make-instance 'row :cells cells :table table)))
      table)))

(declaim (ftype (function (row keyword) (values t &optional)) cell))
(defun cell (row column)
  "One of a row's cells, such as :NAME or :SELF-PERCENT."
  (multiple-value-bind (found value) (get-properties (cells row) (list column))
    (if found
        value
        (fail 'not-found "this row has no ~S; it has ~{~S~*~^, ~}" column (cells row)))))

(declaim (ftype (function (stream) (values boolean &optional)) takes-unicode-p))
(defun takes-unicode-p (stream)
  (typecase stream
    (synonym-stream (takes-unicode-p (symbol-value (synonym-stream-symbol stream))))
    (two-way-stream (takes-unicode-p (two-way-stream-output-stream stream)))
    (file-stream (and (search "UTF" (princ-to-string (stream-external-format stream))) t))
    (t t)))

(declaim (ftype (function (stream &rest t) (values string &optional)) format-for))
(defun format-for (stream &rest options)
  "The options of the primitive render. Lines are cut at *PRINT-RIGHT-MARGIN*, if it is set."
  (encode (list* :width *print-right-margin* :unicode (takes-unicode-p stream) options)))

(declaim (ftype (function (native-rows stream) (values null &optional)) write-lines))
(defun write-lines (lines stream)
  (loop for (nil line) in (cells-of lines) do (format stream "~&~A~%" line)))

(declaim (ftype (function (table stream &rest t) (values null &optional)) write-table))
(defun write-table (table stream &rest options)
  (write-lines (call "render" (table-native table) (apply #'format-for stream options)) stream))

(defmethod print-object ((table table) stream)
  (if *print-escape*
      (print-unreadable-object (table stream :type t)
        (format stream "~S, ~:D row~:P" (substitute-if-not #\? #'graphic-char-p (title table))
                (length (rows table))))
      (unsampled (write-table table stream))))

(defmethod print-object ((row row) stream)
  (destructuring-bind (&key self-percent name offset text category &allow-other-keys) (cells row)
    (print-unreadable-object (row stream :type t)
      (write-string (substitute-if-not #\? #'graphic-char-p
                                       (string-right-trim
                                        " " (format nil "~@[~,1F% ~]~@[+~(~X~) ~]~@[~A ~]~@[[~A]~]"
                                                    self-percent offset (or name text)
                                                    (and (not (equal name category)) category))))
                    stream))))
