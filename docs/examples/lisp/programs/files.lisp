; Files that nobody closes. Try it under `ulimit -n 32`. It writes greeting.txt.

(define output (open-output "greeting.txt"))
(write-line output "hello")
(write-line output '(from lisp))
(close output)

(define kept (open-input "greeting.txt"))
(print (read-line kept))

(define lines 0)
(repeat 300 (lambda (i)
  (when (read-line (open-input "greeting.txt"))
    (set! lines (+ lines 1)))))
(print "opened and dropped:" lines)
(print "still open:" (read-line kept) (read-line kept))
