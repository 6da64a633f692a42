VMScopeOldCuis comment: 'I am where Cuis 4 differs from today''s.'!

!VMScopeOldCuis class methodsFor: 'dialect'!
fitsImage
	^ super fitsImage and: [(VMScope global: #FontFamily) isNil]
!
encode: aString
	^ aString iso8859s15ToUtf8
!
decode: bytes
	^ bytes utf8ToISO8859s15
! !

!VMScopeOldCuis methodsFor: 'screen'!
lineHeight
	^ self font height + 2
!
ask: aString initialAnswer: default
	^ (VMScope global: #FillInTheBlankMorph) request: aString initialAnswer: default
! !

!VMScopeOldCuis methodsFor: 'Morphic'!
font
	^ (VMScope global: #StrikeFont) default
!
mouseDown: anEvent localPosition: aPoint
	self mouseButton1Down: anEvent localPosition: aPoint
!
mouseUp: anEvent localPosition: aPoint
	self mouseButton1Up: anEvent localPosition: aPoint
! !

