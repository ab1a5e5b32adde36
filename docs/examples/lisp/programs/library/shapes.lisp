; Each load of this file has its own record type, counter, constants and code.

(define-record rectangle width height)
(define made 0)

(define (square side)
  (set! made (+ made 1))
  (make-rectangle side side))

(define (describe shape)
  (list '(a rectangle) "of area" (* (rectangle-width shape) (rectangle-height shape))))
