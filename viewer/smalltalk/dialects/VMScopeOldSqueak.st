VMScopeOldSqueak comment: 'I am where Squeak 2.8, in Scratch''s image, differs from today''s. It runs on the interpreter, so no source is asked of it.'!

!VMScopeOldSqueak class methodsFor: 'dialect'!
fitsImage
	^ (VMScope global: #UIManager) isNil
!
encode: aString
	^ (aString respondsTo: #asMacRoman) ifTrue: [aString asUTF8] ifFalse: [aString]
!
decode: bytes
	^ ((VMScope global: #UTF8) withAll: bytes) asMacRoman
!
try: aBlock ifFailed: aHandler
	^ aBlock ifError: [:text :receiver | aHandler value: text]
! !

!VMScopeOldSqueak methodsFor: 'screen'!
text: aString at: aPoint color: aColor
	canvas text: aString at: aPoint + self position font: self font color: aColor
!
ask: aString initialAnswer: default
	^ (VMScope global: #FillInTheBlank) request: aString initialAnswer: default
! !

