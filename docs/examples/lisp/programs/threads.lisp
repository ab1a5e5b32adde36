; Threads that share a counter, a list, a weak table and the symbols, and load modules.

(define lock (make-lock))
(define total 0)
(define history '())
(define owners (make-weak-table))

(define (work id)
  (define shapes (load "library/shapes.lisp"))
  (repeat 300 (lambda (i)
    (let ((entry (list (string->symbol (string-append "round-" (number->string i))) id)))
      (table-set! owners entry id)
      (with-lock lock (lambda ()
        (set! total (+ total i))
        (set! history (cons entry history)))))))
  ((module-ref shapes 'describe) ((module-ref shapes 'square) id)))

(define threads (map (lambda (id) (spawn (lambda () (work id)))) '(1 2 3)))
(map print (map join threads))

(define (sum f) (fold (lambda (entry n) (+ n (f entry))) 0 history))
(print "total:" total "entries:" (length history))
(print "owners:" (sum (lambda (entry) (table-ref owners entry))))
(print "one symbol for all:" (sum (lambda (entry) (if (eq? (car entry) (string->symbol "round-7")) 1 0))))
