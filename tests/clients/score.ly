% SPDX-License-Identifier: MIT
% A piano piece of seeded random bars, for LilyPond to engrave. $SIZE is its length, in percent.
\version "2.24.0"

#(define state 1)
#(define (pick choices)
   (set! state (modulo (+ (* state 75) 74) 65537))
   (list-ref choices (modulo state (length choices))))

#(define (note octave log)
   (make-music 'NoteEvent
               'pitch (ly:make-pitch octave (pick (iota 7)) (pick '(0 0 0 0 1/2 -1/2)))
               'duration (ly:make-duration log)))

#(define (beat octave)
   (let ((one (lambda (log) (note octave log))))
     ((pick (list (lambda () #{ < $(one 2) $(note (1+ octave) 2) >4 #})
                  (lambda () #{ $(one 3) -. $(one 3) -> #})
                  (lambda () #{ \tuplet 3/2 { $(one 3) $(one 3) $(one 3) } #})
                  (lambda () #{ $(one 4) ( $(one 4) $(one 4) $(one 4) ) #}))))))

#(define (hand octave)
   (let ((bars (max 2 (quotient (string->number (getenv "SIZE")) 4))))
     (make-sequential-music (map-in-order (lambda (_) (beat octave)) (iota (* 4 bars))))))

\header { title = "Study" tagline = ##f }
\new PianoStaff <<
  \new Staff { \clef treble $(hand 0) \bar "|." }
  \new Staff { \clef bass $(hand -2) }
>>
