; Closures, tail calls, and data that must survive many collections.

(define (make-counter)
  (define count 0)
  (lambda () (set! count (+ count 1))))

(define a (make-counter))
(define b (make-counter))
(print "counters:" (a) (a) (b) (a))

(define (compose f g) (lambda (x) (f (g x))))
(print "composed:" (map (compose (lambda (x) (* x x)) (lambda (x) (+ x 1))) '(1 2 3)))

; More calls than the engine has frames.
(define (even? n) (if (= n 0) #t (odd? (- n 1))))
(define (odd? n) (if (= n 0) #f (even? (- n 1))))
(print "100001 is even:" (even? 100001))

; A search tree that is changed in place, so that old nodes point to young ones.
(define-record node key left right)

(define (insert tree key)
  (if (node? tree)
      (begin
        (if (< key (node-key tree))
            (set-node-left! tree (insert (node-left tree) key))
            (set-node-right! tree (insert (node-right tree) key)))
        tree)
      (make-node key #f #f)))

(define (keys tree later)
  (if tree
      (keys (node-left tree) (cons (node-key tree) (keys (node-right tree) later)))
      later))

(define tree #f)
(repeat 499 (lambda (i) (set! tree (insert tree (remainder (* (+ i 1) 211) 499)))))
(print "keys in order:" (fold (lambda (key next) (if (eq? key next) (+ next 1) #f)) 0 (keys tree '())))

(define squares (make-vector 200 #f))
(repeat 200 (lambda (i) (vector-set! squares i (list i (number->string (* i i))))))
(collect)
(print tree (vector-ref squares 199) (cons 'a "b") '(1 (2 #t) ()))
