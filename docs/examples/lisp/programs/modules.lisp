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
(define records '())
(define closures '())
(repeat 20 (lambda (i)
  (set! records (cons (square (shapes) i) records))
  (let ((module (shapes)))
    (set! closures (cons (cons (module-ref module 'describe) (module-ref module 'square))
                         closures)))))
(collect)
(print "held:" (> (module-count) 40))
(print (car records) ((car (car closures)) ((cdr (car closures)) 7)))

; Roots are conservative, so a stale word may keep a few.
(set! records #f)
(set! closures #f)
(repeat 40 (lambda (i) (shapes)))
(collect)
(print "unloaded:" (< (module-count) 15))
