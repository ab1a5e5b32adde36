;; SPDX-License-Identifier: MIT
;; A service with a leak, for docs/guide/leaks.md. It serves a request each millisecond, for ever.
(use-modules (rnrs bytevectors))

;; The leak: nothing ever takes a request off this list.
(define failed '())

(define (serve id)
  (let ((request (vector id (make-bytevector 4000))))
    (when (odd? id)
      (set! failed (cons request failed)))))

(let loop ((id 0))
  (serve id)
  (usleep 1000)
  (loop (+ id 1)))
