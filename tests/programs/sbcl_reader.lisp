;;;; Each function has reader syntax that bears on the numbers of its forms, and then one hot line.

(eval-when (:compile-toplevel :load-toplevel :execute)
  (defparameter *policy* '(optimize (speed 1) (debug 2)))
  (defparameter *changed* '(optimize (speed 1) (safety 1) (debug 2)))
  (defparameter *step* 31)
  (defparameter *code* '(1+ (* 3 (- 7 5))))
  (defstruct point x)
  (pushnew :ours *features*))

(declaim (optimize (debug 2)))

(defun work (x) (dotimes (i 200 x) (setf x (mod (+ (* x 31) i) 1000003))))

(defun variable-in-declaration (n)
  (declare #.*policy*)
  (let ((x 0))
    (dotimes (i n)
      (setf x (work x))) ; hot: variable-in-declaration
    (dotimes (i 10)
      (incf x))
    x))

(defun variable-twice (n)
  (declare #.*policy*)
  (let ((x 0))
    (declare #.*policy*)
    (dotimes (i n)
      (setf x (work x))) ; hot: variable-twice
    (identity x)))

(defun variable-that-has-changed (n)
  (declare #.*changed*)
  (let ((x 0))
    (dotimes (i n)
      (setf x (work x))) ; hot: variable-that-has-changed
    (dotimes (i 10)
      (incf x))
    x))

(defun call-in-declaration (n)
  (declare #.(list 'optimize '(debug 2) '(speed 0)))
  (let ((x 0))
    (dotimes (i n)
      (setf x (work x))) ; hot: call-in-declaration
    (dotimes (i 10)
      (incf x))
    x))

(defun constants (n)
  (let ((x (+ #.*step* #.(ash 1 4))))
    (dotimes (i n)
      (setf x (work x))) ; hot: constants
    x))

(defun computed-code (n)
  (let ((x #.*code*)
        (y #.(list '+ 'n '(* 2 n))))
    (dotimes (i n)
      (setf x (work x))) ; hot: computed-code
    (dotimes (i 10)
      (incf x y))
    x))

(defun features (n)
  (let ((x #+ours (+ n (* 2 n)) #-ours (error "not ours")))
    #+theirs (print (list (list x)))
    #+#.(cl:if cl:t '(:and) '(:or)) (setf x (abs x))
    (dotimes (i n)
      (setf x (work x))) ; hot: features
    (dotimes (i 10)
      (incf x))
    x))

(defun other-syntax (n)
  #| ( #| nested |# ( |#
  (let ((x (length (list #\( #\; #\" #(1 (2 3)) '#1=(a (b)) '#1# #'car #C(1 2) #*101 #P"a(" '|(|
                         `(a (,n) ,@(list n)) '(a . (b (c))) #2A((1 2)) '#:a #x1F
                         (quote #.(point-p '#S(point :x (1 (2)))))))))
    (dotimes (i n)
      (setf x (work x))) ; hot: other-syntax
    (dotimes (i 10)
      (incf x))
    x))

(setf *changed* '(optimize))

(dolist (name '(variable-in-declaration variable-twice variable-that-has-changed call-in-declaration
                constants computed-code features other-syntax))
  (loop with end = (+ (get-internal-run-time) (* 0.12 internal-time-units-per-second))
        while (< (get-internal-run-time) end)
        do (funcall name 500)))
