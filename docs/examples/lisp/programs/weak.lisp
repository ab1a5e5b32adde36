; Weak tables and the pool of symbols. Roots are conservative, so a stale word may keep a few keys.

(define table (make-weak-table))
(define kept (make-vector 100 #f))

; Each value leads back to its key, which does not keep the entry.
(repeat 500 (lambda (i)
  (let ((key (list i)))
    (table-set! table key (cons (* i i) key))
    (when (< i 100) (vector-set! kept i key)))))
(collect)
(print "entry:" (table-ref table (vector-ref kept 99)) (table-ref table (list 99)))
(print "entries:" (< 99 (table-count table)) (< (table-count table) 120))

; Each value is the next key, so the first holds them all.
(define links (make-weak-table))
(define head (list 0))
(let link ((key head))
  (when (< (car key) 200)
    (link (table-set! links key (list (+ (car key) 1))))))
(collect)
(print "end of the chain:"
       (let follow ((key head))
         (if (table-ref links key) (follow (table-ref links key)) key)))

(define (numbered i) (string->symbol (string-append "symbol-" (number->string i))))
(define before (symbol-count))
(repeat 1000 numbered)
(collect)
(print "symbols:" (eq? (numbered 7) 'symbol-7) (< (symbol-count) (+ before 20)))
