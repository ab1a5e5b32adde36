; A module stays loaded while anything of it can be reached, and no longer.

(define (shapes) (load "library/shapes.lisp"))
(define (square module side) ((module-ref module 'square) side))

(define one (shapes))
(define two (shapes))
(square one 1)
(print "statics:" (module-ref one 'made) (module-ref two 'made))
(print "types:"
       ((module-ref one 'rectangle?) (square one 2))
       ((module-ref two 'rectangle?) (square one 2)))

; Each of these modules is held by one record alone, or by one closure.
(define records (make-vector 20 #f))
(define closures (make-vector 20 #f))
(repeat 20 (lambda (i)
  (vector-set! records i (square (shapes) i))
  (vector-set! closures i (module-ref (shapes) 'square))))
(collect)
(print "held:" (> (module-count) 40))
(print (vector-ref records 19) ((vector-ref closures 19) 7))
(print ((module-ref one 'describe) (square one 7)))

; Roots are conservative: a stale word may keep a vector, so empty them, and may keep a few modules.
(repeat 20 (lambda (i)
  (vector-set! records i #f)
  (vector-set! closures i #f)))
(repeat 40 (lambda (i) (shapes)))
(collect)
(print "unloaded:" (< (module-count) 20))
